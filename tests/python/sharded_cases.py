"""Run by torchrun for test_distributed.py: every placement of a product, and then the example."""

import itertools
import os
import runpy
import sys

import pytest
import torch
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.debug import CommDebugMode

import kukri
from support import assert_equal, integers

EPILOGUES = [
    (lambda acc, v: acc,) * 2,
    (lambda acc, v: kukri.relu(acc + v), lambda acc, v: (acc + v).relu()),
    (
        lambda acc, v: kukri.sum(acc * v * kukri.column_index(acc), -1),
        lambda acc, v: (acc * v * torch.arange(acc.shape[-1])).sum(-1),
    ),
]


def check(mesh, placements, ours, theirs):
    """No extent is a multiple of two, so the pieces are uneven."""
    plain = [integers(*shape).cpu().requires_grad_() for shape in ((3, 5, 7), (7, 9), (9,))]
    a, b, v = (
        distribute_tensor(x.detach(), mesh, [p]).requires_grad_()
        for x, p in zip(plain, placements, strict=True)
    )
    got = kukri.matmul(a, b, epilogue=lambda acc: ours(acc, v)).full_tensor()
    expected = theirs(plain[0].double() @ plain[1].double(), plain[2])
    assert_equal(got, expected)
    weights = torch.randint(-1, 2, got.shape)
    (got * weights).sum().backward()
    (expected * weights).sum().backward()
    for split, whole in zip((a, b, v), plain, strict=True):
        if whole.grad is not None:
            assert_equal(split.grad.full_tensor(), whole.grad)


def check_communication(mesh):
    x, w = (distribute_tensor(torch.ones(4, 4).half(), mesh, [p]) for p in (Replicate(), Shard(1)))
    with CommDebugMode() as seen:
        hidden = kukri.matmul(x, w, epilogue=kukri.relu)
        assert kukri.matmul(hidden, w.T).placements == (Partial(),)
    assert seen.get_total_counts() == 0
    with pytest.raises(TypeError, match="joins DTensors"):
        kukri.matmul(x, w, c=torch.ones(4))


def check_placements():
    torch.manual_seed(0)
    mesh = init_device_mesh("cpu", (torch.distributed.get_world_size(),))
    for_a, for_b = [Replicate(), Shard(0), Shard(1), Shard(2)], [Replicate(), Shard(0), Shard(1)]
    for a, b, epilogues in itertools.product(for_a, for_b, EPILOGUES):
        check(mesh, (a, b, Shard(0) if a == b else Replicate()), *epilogues)
    check_communication(mesh)


if __name__ == "__main__":
    torch.distributed.init_process_group("gloo")
    check_placements()
    runpy.run_path(sys.argv[1])["main"]("cpu", torch.distributed.get_world_size())
    torch.distributed.barrier()
    # DTensor's caches keep gloo's threads alive, and one that frees a tensor while Python shuts down aborts.
    sys.stdout.flush()
    os._exit(0)
