"""An MLP whose first layer is split by columns and its second by rows, checked against the whole one.

    torchrun --standalone --nproc-per-node 2 tensor_parallel.py

It uses NCCL and a GPU for each process if there are enough, and otherwise gloo and host arrays.
"""

import copy
import os

import torch
from torch import distributed, nn
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

import kukri.torch


def compare(mesh: DeviceMesh) -> float:
    """The largest relative error of the result and the gradients."""
    device, processes = mesh.device_type, mesh.size()
    torch.manual_seed(0)
    whole = nn.Sequential(nn.Linear(64, 64 * processes), nn.GELU(), nn.Linear(64 * processes, 64)).to(device)
    model = kukri.torch.accelerate(copy.deepcopy(whole).half())
    parallelize_module(model, mesh, {"0": ColwiseParallel(), "2": RowwiseParallel()})

    x = torch.randn(32, 64, device=device)
    y, expected = model(x.half()), whole(x)
    y.float().square().sum().backward()
    expected.square().sum().backward()

    pairs = [(y, expected)]
    for split, plain in zip(model.parameters(), whole.parameters(), strict=True):
        pairs.append((split.grad.full_tensor(), plain.grad))  # type: ignore[union-attr]
    return float(max(((ours - theirs).norm() / theirs.norm()) for ours, theirs in pairs))


def main(device: str, processes: int) -> None:
    error = compare(init_device_mesh(device, (processes,)))
    assert error < 2**-9  # A few roundings to fp16.
    if distributed.get_rank() == 0:
        print(f"{processes} processes: the result and every gradient are within {error:.1e} of fp32's")


if __name__ == "__main__":
    processes = int(os.environ["WORLD_SIZE"])
    device = "cuda" if torch.cuda.device_count() >= processes else "cpu"
    distributed.init_process_group("nccl" if device == "cuda" else "gloo")
    main(device, processes)
    distributed.barrier()  # gloo's threads must let go of their tensors before Python shuts down.
    distributed.destroy_process_group()
