"""A case's arrays, and the check of its results."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

import kukri
from bench import convolutions
from bench.cases import Case
from bench.epilogues import EPILOGUES
from bench.layers import Layer

ROTATED_BYTES = 200e6
"""Four times an H100's L2."""

_MOST_TRAFFIC = 8e9  # About 3 ms of it. Outputs this large push a few inputs out of L2 by themselves.
_ALIGNMENT = 256  # In elements: the 512 bytes that torch's allocator gives.
# Peers round to bf16 up to three times, and TF32 has eleven bits.
_TOLERANCES = {
    torch.bfloat16: 2**-6,
    torch.float16: 2**-8,
    torch.float32: 2**-14,
    torch.complex64: 2**-14,
    "tf32": 2**-7,
    torch.float64: 2**-40,
    torch.complex128: 2**-40,
}


def _footprint(shape: tuple[int, ...]) -> int:
    return math.ceil(math.prod(shape) / _ALIGNMENT) * _ALIGNMENT


def _empty_arrays(like: Tensor, count: int, device: str) -> list[Tensor]:
    block = torch.empty(count, _footprint(like.shape), dtype=like.dtype, device=device)
    return [row[: like.numel()].view(like.shape) for row in block]


class Pool:
    """Cuts inputs from one block of random normal values, which all cases share."""

    def __init__(self, device: str) -> None:
        self.device = device
        self._values = torch.empty(0, dtype=torch.bfloat16, device=device)
        self._used = 0

    def start_case(self, shapes: Sequence[tuple[int, ...]], dtype: torch.dtype) -> None:
        """Makes room for arrays of these shapes, which may overlay the last case's."""
        needed = sum(map(_footprint, shapes))
        if needed > len(self._values) or dtype != self._values.dtype:
            torch.manual_seed(0)
            self._values = torch.randn(needed * 5 // 4, dtype=dtype, device=self.device)
        self._used = 0

    def take(self, shape: tuple[int, ...], transposed: bool = False) -> Tensor:
        """A packed array; column-major in its last two axes if `transposed`."""
        flat = self._values[self._used : self._used + math.prod(shape)]
        self._used += _footprint(shape)
        array = flat.view(*shape[:-2], shape[-1], shape[-2]).mT if transposed else flat.view(shape)
        return array.detach()  # Or torch.compile would trace the whole pool as the view's base.


@dataclasses.dataclass(frozen=True)
class Arrays:
    """What one call reads and writes."""

    a: Tensor
    b: Tensor
    operands: tuple[Tensor, ...]
    out: tuple[Tensor, ...]


class Workload:
    """A case's sets of arrays, through which every contender rotates."""

    def __init__(self, case: Case, pool: Pool, most_sets: int) -> None:
        self.case = case
        self.family = case.traits()
        self.dtype: torch.dtype = getattr(torch, self.family.dtype)
        self.epilogue = EPILOGUES[case.epilogue]
        batch = (case.batch,) if case.batch > 1 else ()
        a, b = (*batch, case.m, case.k), (*(() if case.shares_b else batch), case.k, case.n)
        named = {"bias": (case.n,), "residual": (*batch, case.m, case.n)}
        if case.layer:
            a, b, named["residual"] = case.layer.shapes()
        operands = [named[name] for name in self.epilogue.operands]
        inputs = [a, b, *operands]
        results = self._result_types(named["residual"], operands)

        input_bytes = self.dtype.itemsize * sum(map(math.prod, inputs))
        output_bytes = sum(result.nbytes for result in results)
        count = math.ceil(
            min(ROTATED_BYTES / input_bytes, _MOST_TRAFFIC / (input_bytes + output_bytes), most_sets)
        )
        self.output_sets = min(count, math.ceil(ROTATED_BYTES / output_bytes))
        outputs = [_empty_arrays(result, self.output_sets, pool.device) for result in results]
        pool.start_case(inputs * count, self.dtype)
        self.sets = [
            Arrays(
                pool.take(a, transposed=case.a_m_major),
                pool.take(b, transposed=not case.b_n_major and not case.layer),
                tuple(map(pool.take, operands)),
                tuple(arrays[index % self.output_sets] for arrays in outputs),
            )
            for index in range(count)
        ]
        if case.layer:
            lay = functools.partial(convolutions.in_format, case.layer)
            self.sets = [Arrays(lay(one.a), lay(one.b), (), (lay(one.out[0]),)) for one in self.sets]

    def _result_types(self, product: tuple[int, ...], operands: list[tuple[int, ...]]) -> tuple[Tensor, ...]:
        return self.epilogue.in_torch(
            *(torch.empty(shape, dtype=self.dtype, device="meta") for shape in (product, *operands))
        )

    def kukri_arguments(self, arrays: Arrays, config: kukri.Config | None = None) -> dict[str, Any]:
        """The arguments of kukri.matmul for one set."""
        arguments: dict[str, Any] = {"a": arrays.a, "b": arrays.b, "out": arrays.out}
        if self.family.arch:
            config = dataclasses.replace(config or kukri.Config(), arch=self.family.arch)
        arguments |= {"config": config, "precision": self.family.precision}
        if self.epilogue.halves_b:
            arguments["b"] = arrays.b.chunk(2, dim=-1)
        if self.case.epilogue is not None:
            arguments["epilogue"] = lambda *products: self.epilogue.in_kukri(*products, *arrays.operands)
        return arguments

    def function(self) -> Callable[..., object]:
        """Kukri's, which takes those arguments."""
        layer = self.case.layer
        return functools.partial(convolutions.in_kukri, layer) if layer else kukri.matmul

    def reference(self) -> Reference:
        """For the first set."""
        return Reference(self.sets[0], self.case.epilogue, self.family.precision, self.case.layer)

    def describe(self, arrays: Arrays, config: kukri.Config | None = None) -> kukri.Call:
        arguments = self.kukri_arguments(arrays, config)
        layer = self.case.layer
        return convolutions.describe(layer, **arguments) if layer else kukri.describe(**arguments)


@contextlib.contextmanager
def fp32_precision(precision: str) -> Iterator[None]:
    """The setting is restored because it is in torch.compile's cache key."""
    before = torch.backends.cuda.matmul.fp32_precision
    torch.backends.cuda.matmul.fp32_precision = precision
    try:
        yield
    finally:
        torch.backends.cuda.matmul.fp32_precision = before


def _product_in_fp32(a: Tensor, b: Tensor) -> Tensor:
    with fp32_precision("tf32"):  # It holds bf16 values exactly.
        return a.float() @ b.float()


class Reference:
    """The results for one set of arrays: in fp32 for bf16 inputs, else in fp64."""

    def __init__(
        self,
        arrays: Arrays,
        epilogue_name: str | None,
        precision: str | None = None,
        layer: Layer | None = None,
        product: Tensor | None = None,
    ) -> None:
        epilogue = EPILOGUES[epilogue_name]
        a, b = arrays.a, arrays.b
        operands = arrays.operands if product is None else ()
        if layer:
            product = convolutions.in_torch(layer, a.float(), b.float(), arrays.out[0].float())
        elif product is None:
            wide = torch.promote_types(a.dtype, torch.float64)
            product = _product_in_fp32(a, b) if a.dtype == torch.bfloat16 else a.to(wide) @ b.to(wide)
        tolerance = _TOLERANCES["tf32" if precision == "tf32" else a.dtype]
        self._ranked = epilogue.ranks(product, *operands) if epilogue.ranks else None
        self._expected = self._as_values(epilogue.in_torch(product, *operands))
        self._allowed = [tolerance * (x.abs() + x.abs().square().mean().sqrt()) for x in self._expected]

    def _as_values(self, results: Sequence[Tensor]) -> Sequence[Tensor]:
        """Near ties may go either way, so an index is judged by the value that it chose."""
        if self._ranked is None:
            return results
        (index,) = results
        valid = (index >= 0) & (index < self._ranked.shape[-1])
        return [self._ranked.gather(-1, (index * valid)[..., None])[..., 0].where(valid, math.nan)]

    def check(self, results: Sequence[Tensor]) -> None:
        """Raises ArithmeticError if any element is wrong."""
        for got, expected, allowed in zip(
            self._as_values(results), self._expected, self._allowed, strict=True
        ):
            right = (got - expected).abs() <= allowed
            if not right.all():
                first = torch.unravel_index(right.flatten().byte().argmin(), right.shape)
                raise ArithmeticError(
                    f"{right.numel() - int(right.count_nonzero())} of {right.numel()} results are wrong; "
                    f"{[int(i) for i in first]} is {got[first]:.6g}, not {expected[first]:.6g}"
                )
