"""Launches each step of the tutorial, and checks its result. It runs on the emulator if there is no GPU."""

from __future__ import annotations

import dataclasses
import functools
import math
from pathlib import Path

import torch
from torch import Tensor

import kukri

KIB = 1024


@dataclasses.dataclass(frozen=True)
class Step:
    file: str
    dtype: torch.dtype
    tile: int
    """The side of the square of D that a block, or a cluster, computes."""
    threads: int
    shared_bytes: int
    persistent: bool = False

    @property
    def path(self) -> Path:
        return Path(__file__).with_name(self.file)

    def launch(
        self, kernel: kukri.Kernel, a: Tensor, b: Tensor, d: Tensor, device: str | None = None
    ) -> None:
        """D = A·Bᵀ."""
        grid = [math.ceil(len(a) / self.tile), math.ceil(len(b) / self.tile)]
        if self.persistent:
            sms = torch.cuda.get_device_properties(a.device).multi_processor_count if a.is_cuda else 4
            tiles = math.prod(grid)
            grid = [
                2 * math.ceil(tiles / math.ceil(tiles / (sms // 2)))
            ]  # No more clusters than the waves need.
        kernel.launch(
            a,
            b,
            d,
            grid=grid,
            threads=self.threads,
            cluster=2 if self.persistent else 1,
            shared_bytes=self.shared_bytes,
            device=device,
        )


STEPS = {
    "naive": Step("1_naive.cu", torch.float32, 16, 256, 0),
    "shared_tiles": Step("2_shared.cu", torch.float32, 128, 256, 8 * KIB),
    "swizzled_tiles": Step("3_swizzled.cu", torch.float32, 128, 256, 32 * KIB),
    "async_copies": Step("4_async.cu", torch.float32, 128, 256, 96 * KIB),
    "tensor_cores": Step("5_tensor_cores.cu", torch.bfloat16, 128, 128, 96 * KIB),
    "tma_and_wgmma": Step("6_wgmma.cu", torch.bfloat16, 128, 288, 97 * KIB),
    "persistent": Step("7_persistent.cu", torch.bfloat16, 256, 384, 225 * KIB, persistent=True),
}


@functools.cache
def kernel_of(name: str, **defines: int) -> kukri.Kernel:
    return kukri.Kernel.from_file(STEPS[name].path, name, defines)


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    for name, step in STEPS.items():
        a, b = (torch.randint(-2, 3, (rows, 72), device=device).to(step.dtype) for rows in (200, 136))
        d = a.new_empty(200, 136)
        step.launch(kernel_of(name), a, b, d)
        torch.testing.assert_close(d, a @ b.T, rtol=0, atol=0)
        print(f"{step.file}: right")


if __name__ == "__main__":
    main()
