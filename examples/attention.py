"""Launches the fused attention kernel in attention.cu, and checks it against torch."""

from __future__ import annotations

import functools
import math
from pathlib import Path

import torch
from torch import Tensor

import kukri

SOURCE = Path(__file__).with_suffix(".cu")


@functools.cache
def kernel_of(head_size: int) -> kukri.Kernel:
    if head_size not in (32, 64, 128):
        raise ValueError(f"the head size is {head_size}, but must be 32, 64 or 128.")
    return kukri.Kernel.from_file(SOURCE, "attention", {"HEAD_SIZE": head_size})


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    causal: bool = False,
    device: str | None = None,
    kernel: kukri.Kernel | None = None,
) -> Tensor:
    """As scaled_dot_product_attention, on bf16 arrays of (batch, head, position, head size)."""
    batch, heads, queries, head_size = q.shape
    if k.shape != v.shape or k.shape != (batch, heads, k.shape[-2], head_size):
        raise ValueError(
            f"q, k and v have shapes {q.shape}, {k.shape} and {v.shape}; only q's length may differ."
        )
    o = q.new_empty(q.shape)
    tile_bytes = 128 * head_size * q.itemsize
    (kernel or kernel_of(head_size)).launch(
        *(q, k, v, o, head_size**-0.5, causal),
        grid=(math.ceil(queries / 128), heads, batch),
        threads=384,
        shared_bytes=6 * tile_bytes + 1024,
        device=device,
    )
    return o


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    q, k, v = torch.randn(3, 1, 2, 300, 128, device=device).bfloat16()
    expected = torch.nn.functional.scaled_dot_product_attention(
        q.float(), k.float(), v.float(), is_causal=True
    )
    error = (attention(q, k, v, causal=True) - expected).abs().max()
    print(f"largest error: {error:.2g}")
    assert error < 2**-6


if __name__ == "__main__":
    main()
