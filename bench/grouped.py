"""The families of grouped products: their arrays and their peers."""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

import kukri
from bench.cases import FAMILIES, Case
from bench.epilogues import EPILOGUES
from bench.timing import Contender
from bench.workload import ROTATED_BYTES, Arrays, Pool, Reference, Workload


def uneven_sizes(rows: int, groups: int, unit: int) -> list[int]:
    """Multiples of `unit`. Each group's share of the rows is from a quarter to 1.75 times an equal one."""
    generator = random.Random(groups)
    shares = [generator.uniform(0.25, 1.75) for _ in range(groups)]
    dealt = generator.choices(range(groups), shares, k=rows // unit)
    return [unit * dealt.count(group) for group in range(groups)]


class GroupedWorkload(Workload):
    """An array's one operand is its offsets. Weights are stored as a linear layer's are."""

    def __init__(self, case: Case, pool: Pool, most_sets: int) -> None:
        self.case, self.family, self.dtype = case, FAMILIES[case.family], torch.bfloat16
        self.epilogue = EPILOGUES[None]
        # torch wants each group's K to be a multiple of 16 bytes.
        self.sizes = uneven_sizes(case.m, case.groups, 8 if case.gradient == "wgrad" else 1)
        offsets = torch.tensor(list(itertools.accumulate(self.sizes)), dtype=torch.int32, device=pool.device)
        x, dy, w = (sum(self.sizes), case.k), (sum(self.sizes), case.n), (case.groups, case.n, case.k)
        a, b, out = {None: (x, w, dy), "dgrad": (dy, w, x), "wgrad": (dy, x, w)}[case.gradient]
        count = min(math.ceil(ROTATED_BYTES / 2 / (math.prod(a) + math.prod(b))), most_sets)
        pool.start_case([a, b] * count, self.dtype)
        self.output_sets = count
        self.sets = []
        for _ in range(count):
            left, right = pool.take(a), pool.take(b)
            left, right = left.mT if case.gradient == "wgrad" else left, right if case.gradient else right.mT
            self.sets.append(Arrays(left, right, (offsets,), (left.new_empty(out),)))

    def kukri_arguments(self, arrays: Arrays, config: kukri.Config | None = None) -> dict[str, Any]:
        return {
            "a": arrays.a,
            "b": arrays.b,
            "offsets": arrays.operands[0],
            "out": arrays.out,
            "config": config,
        }

    def function(self) -> Callable[..., object]:
        return kukri.grouped_matmul

    def reference(self) -> Reference:
        first = self.sets[0]
        if self.case.gradient == "wgrad":
            pairs, join = (
                zip(first.a.split(self.sizes, 1), first.b.split(self.sizes), strict=True),
                torch.stack,
            )
        else:
            pairs, join = zip(first.a.split(self.sizes), first.b.unbind(), strict=True), torch.cat
        return Reference(first, None, product=join([a.float() @ b.float() for a, b in pairs]))


def _grouped_mm(arrays: Arrays) -> Sequence[Tensor]:
    return (torch._grouped_mm(arrays.a, arrays.b, arrays.operands[0]),)


def _reading(workload: Any) -> dict[str, Contender]:
    """One pass over as many bytes as the weights of the groups that have rows. It has no result to check."""
    used = sum(size > 0 for size in workload.sizes)

    def read(arrays: Arrays) -> Sequence[Tensor]:
        arrays.b.mT[:used].view(torch.float32).sum()
        return ()

    return {"reading the weights": read}


PEERS: dict[str, Callable[[Workload], dict[str, Contender]]] = {
    "torch._grouped_mm": lambda _: {"torch._grouped_mm": _grouped_mm},
    "reading the weights": _reading,
}
