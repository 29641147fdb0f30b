"""A convolution's settings as plain data. torch.compile interprets this code."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from kukri._arrays import Array, Shape

PerAxis: TypeAlias = int | Sequence[int]


class Problem(NamedTuple):
    """The bindings and the torch operator take its fields in this order."""

    name: str
    """The pass: "conv", "conv_input_grad" or "conv_weight_grad"."""
    stride: Sequence[int]
    padding: Sequence[int]
    dilation: Sequence[int]
    groups: int
    same: bool
    gradient_shape: Sequence[int]
    channels_last: bool
    """For new results."""


def _integer(value: Any, name: str) -> Any:
    if isinstance(value, int):
        return value
    if not hasattr(value, "__index__"):
        raise TypeError(f"{name} holds a {type(value).__name__}, but must be made of integers.")
    # Asking torch's symbolic integer for its value would tie a compiled graph to it.
    return value if type(value).__name__ == "SymInt" else value.__index__()


def integers(value: Any, name: str) -> Shape:
    """One integer or a sequence of them, as a tuple."""
    values = tuple(value) if isinstance(value, (tuple, list)) else (value,)
    for each in values:
        if not isinstance(each, int):
            return tuple(_integer(each, name) for each in values)
    return values


def has_channels_last(x: Array) -> bool | None:
    """None where both formats describe the array: it has one channel or one pixel, or is broadcast."""
    strides: Shape = x.stride() if hasattr(x, "stride") else getattr(x, "strides", ())
    if len(strides) < 3 or strides[1] == 0:
        return None
    shape = x.shape
    if shape[1] == 1:
        return None
    for axis in range(len(strides) - 1, 1, -1):
        if shape[axis] > 1 and strides[axis] != 0:
            return bool(abs(strides[1]) < abs(strides[axis]))
    return None


def make_problem(
    name: str, a: Array, b: Array, gradient_shape: Any, stride: Any, padding: Any, dilation: Any, groups: Any
) -> Problem:
    if isinstance(padding, str) and padding not in ("same", "valid"):
        raise ValueError(f"padding = '{padding}' is unknown. Give 'same', 'valid' or numbers.")
    if isinstance(b, tuple):
        raise TypeError(f"{name}'s second argument is a tuple, but must be one array.")
    shape = integers(gradient_shape, "weight_shape" if name == "conv_weight_grad" else "input_shape")
    is_batched = getattr(a, "ndim", 0) == (
        len(shape) if name == "conv_weight_grad" else getattr(b, "ndim", 0)
    )
    channels_last = has_channels_last(a)
    return Problem(
        name,
        integers(stride, "stride"),
        integers(0 if isinstance(padding, str) else padding, "padding"),
        integers(dilation, "dilation"),
        _integer(groups, "groups"),
        isinstance(padding, str) and padding == "same",
        shape,
        is_batched and bool(has_channels_last(b) if channels_last is None else channels_last),
    )


def along(values: Sequence[int], rank: int, name: str) -> Sequence[int]:
    """A setting's value for each spatial axis."""
    if len(values) not in (1, rank):
        raise ValueError(f"{name} = {values} must be one number, or one for each of the {rank} spatial axes.")
    return tuple(values) * rank if len(values) == 1 else values


def result_shape(problem: Problem, a: Array, b: Array) -> Shape:
    """Extents may be symbolic, so a mismatch gives some shape here, and is refused when the call is made."""
    if problem.name != "conv":
        return tuple(problem.gradient_shape)
    rank = b.ndim - 2
    if rank < 1 or a.ndim <= rank:
        raise ValueError(
            f"x has shape {tuple(a.shape)} and w {tuple(b.shape)}. Both need spatial axes, equally many."
        )
    stride = along(problem.stride, rank, "stride")
    padding = along(problem.padding, rank, "padding")
    dilation = along(problem.dilation, rank, "dilation")
    extents = list(a.shape[-rank:])
    for axis in range(0 if problem.same else rank):
        room = extents[axis] + 2 * padding[axis] - dilation[axis] * (b.shape[2 + axis] - 1) - 1
        extents[axis] = room // max(stride[axis], 1) + 1
    return (*a.shape[: -rank - 1], b.shape[0], *extents)
