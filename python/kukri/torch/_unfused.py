"""An epilogue in torch's own operations. That gives its gradient, and its results' shapes and types."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from kukri import _recipe
from kukri._arrays import DTYPES, Shape


def _add_scaled(x: Tensor, beta: Tensor, c: Tensor) -> Tensor:
    """A beta of zero ignores a NaN in c, and still has its gradient."""
    return x + beta * torch.where((beta == 0) & ~c.isfinite(), 0, c)


_ON_FLOATS: dict[str, Callable[..., Tensor]] = {
    "complex": torch.complex,
    "divide": torch.divide,
    "exp": torch.exp,
    "gelu": functional.gelu,
    "gelu_tanh": functools.partial(functional.gelu, approximate="tanh"),
    "leaky_relu": lambda x, slope: torch.where(x > 0, x, x * slope),
    "log": torch.log,
    "power": torch.pow,
    "round": torch.round,
    "rsqrt": torch.rsqrt,
    "sigmoid": torch.sigmoid,
    "silu": functional.silu,
    "sqrt": torch.sqrt,
    "tanh": torch.tanh,
}
_ON_NUMBERS = {"abs", "add", "maximum", "minimum", "multiply", "negative", "relu", "subtract"}
_TORCH_NAMES = {"conj": "conj_physical", "equal": "eq", "max": "amax", "min": "amin"}


def to_dtype(name: str | None, argument: str) -> torch.dtype:
    """The type that Kukri or NumPy calls `name`."""
    if name is None or name not in (*DTYPES, *DTYPES.values()):
        raise ValueError(f"{argument} = {name} is unknown. Choose from {', '.join(DTYPES)}.")
    dtype: torch.dtype = getattr(torch, DTYPES.get(name, name))
    return dtype


def sum_dtype(a: Tensor) -> torch.dtype:
    """The type in which products of `a` are summed, and their epilogues computed."""
    return a.dtype if a.itemsize > 4 else torch.complex64 if a.is_complex() else torch.float32


def _is_integer(x: Tensor) -> bool:
    return not x.is_floating_point() and not x.is_complex()


def empty_sums(a: Tensor, shape: Shape, recipe: str) -> Tensor:
    """Like the sums that a recipe starts from."""
    is_exact = _is_integer(a) and not any(name.startswith("scale") for name in _recipe.parse(recipe).named)
    return a.new_empty(shape, dtype=torch.int64 if is_exact else sum_dtype(a))


def _as_number(x: Tensor) -> Tensor:
    return x.long() if x.dtype == torch.bool else x


def _reduce(name: str, x: Tensor, axes: Sequence[int]) -> Tensor:
    axes = sorted(axis % x.ndim for axis in axes or range(x.ndim))
    flat = _as_number(x).movedim(axes, list(range(-len(axes), 0))).flatten(-len(axes))
    reduced: Tensor = getattr(torch, _TORCH_NAMES.get(name, name))(flat, -1)
    return reduced


def _reduce_groups(name: str, x: Tensor, columns: int) -> Tensor:
    groups = x.split(columns, -1)
    return torch.cat([_reduce(name, group, [-1]).unsqueeze(-1).expand_as(group) for group in groups], -1)


def _round(x: Tensor, dtype: torch.dtype) -> Tensor:
    if not dtype.is_floating_point and not dtype.is_complex and torch.bool not in (dtype, x.dtype):
        x = x.clamp(torch.iinfo(dtype).min, torch.iinfo(dtype).max)
    return x.to(dtype)


class Unfused:
    """Computes recipes on the products of `a` and arrays like `b`."""

    def __init__(self, a: Tensor, b: Tensor) -> None:
        self._a, self._b = a, b
        self._real = sum_dtype(a).to_real()

    def results(
        self,
        recipe: str,
        products: Sequence[Tensor],
        arrays: Sequence[Tensor],
        numbers: Sequence[_recipe.Number],
        out_dtype: torch.dtype | None,
        /,
    ) -> list[Tensor]:
        steps, indices, _ = _recipe.parse(recipe)
        scalars = [self._scalar(number) for number in numbers]
        values = _recipe.evaluate(recipe, products, arrays, scalars, self._perform)
        return [
            value
            if steps[index].operation in ("astype", "reduce", "item")
            else _round(value, out_dtype or self._usual_dtype(value, products[0]))
            for value, index in zip(values, indices, strict=True)
        ]

    def _usual_dtype(self, value: Tensor, sums: Tensor) -> torch.dtype:
        """As Expr::result_type in C++."""
        if value.is_complex() or self._a.is_complex():
            return self._real.to_complex() if value.is_complex() else self._real
        if self._a.itemsize > 1:
            return self._a.dtype
        return torch.int32 if _is_integer(value) and _is_integer(sums) else torch.bfloat16

    def _scalar(self, number: Any) -> Tensor:
        dtype = self._real if isinstance(number, float | torch.SymFloat) else None
        return torch.full((), number, dtype=dtype, device=self._a.device)

    def _widen(self, x: Tensor) -> Tensor:
        return x if x.dtype == torch.bool else x.to(torch.int64) if _is_integer(x) else self._as_float(x)

    def _as_float(self, x: Tensor) -> Tensor:
        return x.to(self._real.to_complex() if x.is_complex() else self._real)

    def _perform(self, step: _recipe.Step, inputs: list[Tensor]) -> Any:
        operation, a, b = step.operation, self._a, self._b
        inputs = [self._widen(x) for x in inputs]
        match operation:
            case "astype":
                return _round(inputs[0], to_dtype(step.detail, "astype's dtype"))
            case "reduce":
                return _reduce(step.detail[0], inputs[0], step.detail[1])
            case "reduce_groups":
                return _reduce_groups(step.detail[0], inputs[0], step.detail[1])
            case "row_index":
                rows = torch.arange(a.shape[-2] if a.ndim > 1 else 1, device=a.device)
                return (rows[:, None] if b.ndim > 1 else rows).expand(inputs[0].shape)
            case "column_index":
                return torch.arange(b.shape[-1] if b.ndim > 1 else 1, device=a.device).expand(inputs[0].shape)
            case "function":
                # Only its shape is ever asked for: see `obstacle`.
                return a.new_empty(_recipe.broadcast([x.shape for x in inputs]), dtype=self._real)
            case "quantize_groups":
                # Nor are these two ever needed for more than their shapes.
                x, dtype = inputs[0], to_dtype(step.detail, "dtype")
                scales = a.new_empty((*x.shape[:-1], (x.shape[-1] + 127) // 128), dtype=torch.float32)
                return a.new_empty(x.shape, dtype=dtype), scales
            case "per_group":
                raise ValueError("per_group is for grouped products, and this one has no offsets.")
            case "add_scaled":
                return _add_scaled(*inputs)
            case "imag" if not inputs[0].is_complex():
                return inputs[0] * 0
            case "where":
                return torch.where(inputs[0].bool(), inputs[1], inputs[2])
        if operation in _ON_FLOATS:
            return _ON_FLOATS[operation](*map(self._as_float, inputs))
        if operation in _ON_NUMBERS:
            inputs = [_as_number(x) for x in inputs]
        return getattr(torch, _TORCH_NAMES.get(operation, operation))(*inputs)


def _keeps_gradient(dtype: torch.dtype) -> bool:
    return dtype.itemsize > 1 and (dtype.is_floating_point or dtype.is_complex)


def obstacle(a: Tensor, b: Tensor, recipe: str, out_dtype: torch.dtype | None) -> str | None:
    """What in a call has no gradient."""
    steps, _, named = _recipe.parse(recipe)
    if (
        any(name not in _recipe.INDICES for name in named)
        or not _keeps_gradient(a.dtype)
        or not _keeps_gradient(b.dtype)
    ):
        return "a product of 8-bit, packed or scaled operands"
    if out_dtype is not None and not _keeps_gradient(out_dtype):
        return f"out_dtype = {out_dtype}"
    for step in steps:
        if step.operation == "function":
            return f"the Function {step.detail[0]} in the epilogue"
        if step.operation in ("astype", "quantize_groups") and not _keeps_gradient(
            to_dtype(step.detail, "dtype")
        ):
            return f"{step.operation}({step.detail}) in the epilogue"
    return None
