"""Kukri and its peers, as functions of a set of arrays."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import torch
from torch import Tensor

import kukri
from bench import convolutions, cublaslt, grouped, narrow
from bench.cases import FAMILIES, Case
from bench.settings import Settings
from bench.timing import Contender
from bench.workload import Arrays, Pool, Workload, fp32_precision

_WORKLOADS = {"plain": Workload, "narrow": narrow.NarrowWorkload, "grouped": grouped.GroupedWorkload}


def make_workload(case: Case, pool: Pool, most_sets: int) -> Workload:
    return _WORKLOADS[FAMILIES[case.family].kind](case, pool, most_sets)


def kukri_call(workload: Workload, config: kukri.Config | None = None) -> Contender:
    function = workload.function()

    def run(arrays: Arrays) -> Sequence[Tensor]:
        function(**workload.kukri_arguments(arrays, config))
        return arrays.out

    return run


def without_dependent_launch(contender: Contender) -> Contender:
    def run(arrays: Arrays) -> Sequence[Tensor]:
        kukri._core.set_dependent_launch(False)
        try:
            return contender(arrays)
        finally:
            kukri._core.set_dependent_launch(True)

    return run


def torch_call(workload: Workload, mode: str | None) -> Contender:
    """The product and its epilogue, compiled in this mode, or eager. It allocates its own results."""

    def function(a: Tensor, b: Tensor, *operands: Tensor) -> Sequence[Tensor]:
        return in_torch(a @ b, *operands)

    in_torch = workload.epilogue.in_torch
    compiled = torch.compile(function, mode=mode, dynamic=False, fullgraph=True) if mode else function
    return lambda arrays: compiled(arrays.a, arrays.b, *arrays.operands)


def _at_precision(contender: Contender, precision: str) -> Contender:
    def run(arrays: Arrays) -> Sequence[Tensor]:
        with fp32_precision(precision):
            return contender(arrays)

    return run


def compile_modes(case: Case, settings: Settings) -> tuple[str, ...]:
    """The modes in which torch.compile runs this case. As a second peer, it has only its default."""
    family = FAMILIES[case.family]
    if family.peer == "torch.compile":
        return settings.compile_modes
    return settings.compile_modes[:1] if family.second_peer == "torch.compile" else ()


def variants(peer: str, workload: Workload, settings: Settings) -> dict[str, Contender]:
    """The peer's ways to run a case, by name. The fastest stands for it."""
    if layer := workload.case.layer:
        return {peer: lambda arrays: (convolutions.in_torch(layer, arrays.a, arrays.b, arrays.out[0]),)}
    if own := (narrow.PEERS | grouped.PEERS).get(peer):
        return own(workload)
    if peer == "torch":
        return {peer: _at_precision(torch_call(workload, None), workload.family.precision or "ieee")}
    if peer == "cuBLASLt":
        product = cublaslt.Product(workload.case)
        return {
            f"cuBLASLt #{rank}": functools.partial(product.run, algorithm)
            for rank, algorithm in enumerate(product.algorithms())
        }
    if peer == "torch.compile":
        modes = compile_modes(workload.case, settings)
        if not modes:
            return {"eager torch": torch_call(workload, None)}
        torch.compiler.reset()  # Every case is the same function, and dynamo keeps only eight forms of one.
        return {f"{peer} {mode}": torch_call(workload, mode) for mode in modes}
    multiply = {"torch.mm": torch.matmul, "plain product": kukri.matmul}[peer]
    return {peer: lambda arrays: (multiply(arrays.a, arrays.b, out=arrays.out[0]),)}  # type: ignore[operator]
