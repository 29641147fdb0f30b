"""fp32 errors beside cuBLAS SGEMM's, as a Markdown table: python -m bench.accuracy

Without a GPU, the emulator runs the kernels, and the peer is one chain of FMAs, as SGEMM's is when large.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable

import torch
from torch import Tensor

import kukri

DEPTHS = [1, 2, 4, 16, 32, 64, 256, 1024, 4096, 16384, 65536]
MOST_RATIO, SMALL_ENOUGH = 1.25, 2**-23


def _cancelling(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """The second half of K takes away nearly all that the first half adds."""
    half = len(b) // 2
    a, b = a.abs(), b.abs()
    a[:, half : 2 * half], b[half : 2 * half] = a[:, :half], b[:half] * -1.001
    return a, b


def _spread(x: Tensor) -> Tensor:
    return x * torch.exp2(torch.empty_like(x).uniform_(-20, 20))


INPUTS: dict[str, Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]] = {
    "normal": lambda a, b: (a, b),
    "positive": lambda a, b: (a.abs(), b.abs()),
    "cancelling": _cancelling,
    "spread": lambda a, b: (_spread(a), _spread(b)),
}


def errors(a: Tensor, b: Tensor, results: list[Tensor]) -> list[tuple[float, float]]:
    """The RMS and the largest error of each result, over Σ|a||b|."""
    exact, scale = a.double() @ b.double(), a.double().abs() @ b.double().abs()
    found = [(result - exact).abs() / scale for result in results]
    return [(float(error.square().mean().sqrt()), float(error.max())) for error in found]


def compare(kind: str, size: int, k: int) -> tuple[str, bool]:
    """One cell of the table, and whether it meets the bound."""
    on_gpu = torch.cuda.is_available()
    torch.manual_seed(k)
    a, b = INPUTS[kind](
        *(torch.randn(shape, device="cuda" if on_gpu else "cpu") for shape in ((size, k), (k, size)))
    )
    if on_gpu:
        results = [kukri.matmul(a, b), a @ b]
    else:
        # The kernel that an H100 would run on a product large enough to fill it.
        large = [torch.empty(shape, device="meta") for shape in ((4096, k), (k, 4096))]
        splits = "_split" in kukri.explain(*large, device="H100").candidates[0].kernel
        chain = kukri.Config(schedule="data_parallel", tile=(64, 64, 16), precision="fma")
        split = kukri.Config(schedule="data_parallel", tile=(64, 64), repack=True)
        ours = split if splits else kukri.Config(schedule="data_parallel", repack=False)
        results = [kukri.matmul(a, b, config=x, device="emulator") for x in (ours, chain)]
    pairs = list(zip(*errors(a, b, results), strict=True))
    text = ", ".join(f"{ours * 2**24:.2f} / {theirs * 2**24:.2f}" for ours, theirs in pairs)
    return text, all(ours <= MOST_RATIO * theirs or ours < SMALL_ENOUGH for ours, theirs in pairs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=2048 if torch.cuda.is_available() else 64, help="M and N")
    parser.add_argument("--k", type=int, nargs="+", default=DEPTHS)
    arguments = parser.parse_args()
    torch.backends.cuda.matmul.allow_tf32 = False
    print("RMS, then largest error over Σ|a||b|, in units of 2⁻²⁴: Kukri's / the peer's.\n")
    print(f"| K | {' | '.join(INPUTS)} |\n|{'---|' * (len(INPUTS) + 1)}")
    met = True
    for k in arguments.k:
        cells = [compare(kind, arguments.size, k) for kind in INPUTS]
        print(f"| {k} | {' | '.join(text if good else f'**{text}**' for text, good in cells)} |", flush=True)
        met &= all(good for _, good in cells)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
