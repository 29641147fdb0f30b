"""The families of FP8, int8, 4-bit and sparse products: their arrays, their peers, and the time to pack."""

from __future__ import annotations

import dataclasses
import functools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

import kukri
from bench.cases import FAMILIES, Case
from bench.epilogues import EPILOGUES
from bench.timing import Contender
from bench.workload import ROTATED_BYTES, Arrays, Pool, Reference, Workload


@dataclasses.dataclass(frozen=True)
class NarrowArrays(Arrays):
    """`operands` are the scales of a and b. If there is a `weight`, Kukri reads it in place of `b`."""

    weight: kukri.PackedWeight | None = None


def _column_major(x: Tensor, unit: int = 1) -> Tensor:
    """With a pitch that is a multiple of `unit`."""
    rows, columns = x.shape
    return x.new_zeros(columns, math.ceil(rows / unit) * unit)[:, :rows].mT.copy_(x)


def _fp8(per_a: str, per_b: str, a: Tensor, b: Tensor) -> NarrowArrays:
    (a, scale_a), (b, scale_b) = kukri.quantize(a, "e4m3", per_a), kukri.quantize(b, "e4m3", per_b)
    if per_a == "1x128":  # Stored as cuBLASLt wants them.
        scale_a, scale_b = _column_major(scale_a), _column_major(scale_b, unit=4)
    return NarrowArrays(a, b, (scale_a, scale_b), ())


def _int8(a: Tensor, b: Tensor) -> NarrowArrays:
    return NarrowArrays(kukri.quantize(a, "int8")[0], kukri.quantize(b, "int8")[0], (), ())


def _int4(a: Tensor, b: Tensor) -> NarrowArrays:
    weight = kukri.quantize(b, "int4", group_size=128)
    return NarrowArrays(a, weight.unpack(out=b), (), (), weight)


def _sparse(a: Tensor, b: Tensor) -> NarrowArrays:
    fours = b.mT.unflatten(1, (-1, 4))
    fours.scatter_(2, fours.abs().topk(2, largest=False).indices, 0)
    return NarrowArrays(a, b, (), (), kukri.pack_sparse(b))


# From random normal bf16 operands, which they may overwrite.
_FORMS: dict[str, Callable[[Tensor, Tensor], NarrowArrays]] = {
    "fp8-tensor": functools.partial(_fp8, "tensor", "tensor"),
    "fp8-row": functools.partial(_fp8, "row", "column"),
    "fp8-block": functools.partial(_fp8, "1x128", "128x128"),
    "int8": _int8,
    "int4-decode": _int4,
    "int4-batch": _int4,
    "sparse": _sparse,
}


def _scaled(x: Tensor, scales: Tensor) -> Tensor:
    for axis, count in enumerate(scales.shape):
        if 1 < count < x.shape[axis]:
            scales = scales.repeat_interleave(128, axis).narrow(axis, 0, x.shape[axis])
    return (x.float() * scales).bfloat16()


class NarrowWorkload(Workload):
    """What Kukri reads, the smaller, rotates through more than L2 holds."""

    def __init__(self, case: Case, pool: Pool, most_sets: int) -> None:
        if case != Case(case.family, case.m, case.n, case.k):
            raise ValueError(f"{case.family} takes only extents, not '{case}'")
        self.case = case
        self.family = FAMILIES[case.family]
        self.dtype = torch.int32 if case.family == "int8" else torch.bfloat16
        self.epilogue = EPILOGUES[None]
        torch.manual_seed(0)
        random = functools.partial(torch.randn, dtype=torch.bfloat16, device=pool.device)
        self.sets = []
        rotated = 0
        while rotated < ROTATED_BYTES and len(self.sets) < most_sets:
            arrays = _FORMS[case.family](random(case.m, case.k), random(case.n, case.k).mT)
            out = torch.empty(case.m, case.n, dtype=self.dtype, device=pool.device)
            self.sets.append(dataclasses.replace(arrays, out=(out,)))
            rotated += arrays.a.nbytes + (arrays.weight or arrays.b).nbytes
        self.output_sets = len(self.sets)

    def kukri_arguments(self, arrays: Arrays, config: kukri.Config | None = None) -> dict[str, Any]:
        scales = dict(zip(("scale_a", "scale_b"), arrays.operands, strict=False))
        b = getattr(arrays, "weight", None) or arrays.b
        return {"a": arrays.a, "b": b, "out": arrays.out, "config": config, **scales}

    def reference(self) -> Reference:
        first = self.sets[0]
        a, b = first.a, first.b
        if first.operands:
            a, b = map(_scaled, (a, b), first.operands)
        elif a.dtype == torch.int8:
            a, b = a.double(), b.double()
        return Reference(Arrays(a, b, (), ()), None)


def _scaled_mm(arrays: Arrays) -> Sequence[Tensor]:
    (out,), (scale_a, scale_b) = arrays.out, arrays.operands
    return (
        torch._scaled_mm(
            arrays.a, arrays.b, scale_a, scale_b, out_dtype=out.dtype, use_fast_accum=False, out=out
        ),
    )


def _cusparselt(workload: Workload) -> dict[str, Contender]:
    """Its default algorithm, and the winner of its own search. It allocates its results."""
    compressed = {id(arrays): torch._cslt_compress(arrays.b.mT) for arrays in workload.sets}

    def run(algorithm: int, arrays: Arrays) -> Sequence[Tensor]:
        return (
            torch._cslt_sparse_mm(
                compressed[id(arrays)], arrays.a.mT, transpose_result=True, alg_id=algorithm
            ),
        )

    first = workload.sets[0]
    best = torch._cslt_sparse_mm_search(compressed[id(first)], first.a.mT, transpose_result=True)
    return {f"cuSPARSELt #{algorithm}": functools.partial(run, algorithm) for algorithm in (0, best)}


PEERS: dict[str, Callable[[Workload], dict[str, Contender]]] = {
    "torch._scaled_mm": lambda _: {"torch._scaled_mm": _scaled_mm},
    "torch._int_mm": lambda _: {
        "torch._int_mm": lambda arrays: (torch._int_mm(arrays.a, arrays.b, out=arrays.out[0]),)
    },
    "cuSPARSELt": _cusparselt,
}


def packing_figures(
    k: int = 8192, n: int = 28672, device: str = "cuda"
) -> Iterator[tuple[str, float, float]]:
    """The milliseconds of each warm call, which waits for the GPU by itself, and their target."""
    q = torch.randint(-8, 8, (k, n), dtype=torch.int8, device=device)
    scales = torch.rand(k // 128, n, device=device).bfloat16()
    w = q.bfloat16()
    w[::2] = 0
    calls: dict[str, Callable[[], object]] = {
        "pack_int4": lambda: kukri.pack_int4(q, scales),
        "pack_sparse": lambda: kukri.pack_sparse(w),
        "quantize to nvfp4": lambda: kukri.quantize(w, "nvfp4"),
    }
    for name, call in calls.items():
        call()
        start = time.perf_counter()
        call()
        yield f"{name}, {k}×{n} (ms)", 1e3 * (time.perf_counter() - start), 50
