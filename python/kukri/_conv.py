"""Convolution and its gradients."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

from kukri import _core
from kukri._arrays import Array
from kukri._config import Config, with_precision
from kukri._conv_problem import PerAxis, Problem, along, integers, make_problem
from kukri._matmul import Epilogue, dispatch


def _read(
    name: str,
    a: Array,
    b: Array,
    gradient_shape: Sequence[int],
    /,
    *,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    out: Array | tuple[Array | None, ...] | None = None,
    out_dtype: object = None,
    c: Array | None = None,
    alpha: float | Array = 1,
    beta: float | Array | None = None,
    epilogue: Epilogue | None = None,
    scale_a: float | Array | None = None,
    scale_b: float | Array | None = None,
    precision: str | None = None,
    config: Config | None = None,
    device: str | None = None,
    **unknown: object,
) -> tuple[Problem, tuple[Any, ...]]:
    if unknown:
        raise TypeError(f"{min(unknown)} is no argument of {name}. See help(kukri.conv).")
    problem = make_problem(name, a, b, gradient_shape, stride, padding, dilation, groups)
    return problem, (
        a,
        b,
        out,
        out_dtype,
        c,
        alpha,
        beta,
        epilogue,
        with_precision(config, precision),
        device,
        scale_a,
        scale_b,
    )


def run(problem: Problem, arguments: tuple[Any, ...]) -> Any:
    """`arguments` are those of the bindings' matmul."""
    return dispatch(arguments, problem)


def conv(
    x: Array,
    w: Array,
    *,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    **options: Any,
) -> Any:
    """Convolves in 1, 2 or 3 dimensions, as torch.nn.functional.conv2d and its siblings do.

    Args:
        x: (N, C, ...) or (C, ...), with any strides. The result has its memory format.
        w: (K, C / groups, ...), of x's type.
        stride: Like `padding` and `dilation`, one number, or one for each spatial axis.
        padding: Zeros at both ends; or "same" or "valid".
        dilation: The distance between a filter's taps.
        groups: Each filter sees only its group's channels.
        **options: As for `matmul`: out, out_dtype, c, alpha, beta, epilogue, scale_a, scale_b, precision,
            config and device. Scales and an epilogue's operands broadcast to the result's own axes, so a bias
            is (K, 1, 1). An epilogue may reduce along all axes, or along all but the channels.

    Raises:
        ValueError: A shape, value or overlap is wrong. Nothing has been written.
        TypeError: An argument is the wrong kind of object.
    """
    return run(
        *_read("conv", x, w, (), stride=stride, padding=padding, dilation=dilation, groups=groups, **options)
    )


def conv_input_grad(dy: Array, w: Array, input_shape: Sequence[int], **options: Any) -> Any:
    """The gradient of `conv` for its x, given that of its result. `options` are that call's."""
    return run(*_read("conv_input_grad", dy, w, input_shape, **options))


def conv_weight_grad(x: Array, dy: Array, weight_shape: Sequence[int], **options: Any) -> Any:
    """The gradient of `conv` for its w, in x's memory format. Equal calls give equal bits."""
    return run(*_read("conv_weight_grad", x, dy, weight_shape, **options))


def _append_zeros(x: Array, counts: list[int]) -> Array:
    """Along the last axes."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(x, torch.Tensor):
        return torch.nn.functional.pad(x, [end for count in reversed(counts) for end in (0, count)])
    module = x.__array_namespace__() if hasattr(x, "__array_namespace__") else sys.modules["numpy"]
    return module.pad(x, [(0, count) for count in [0] * (x.ndim - len(counts)) + counts])


def conv_transpose(
    x: Array,
    w: Array,
    *,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    **options: Any,
) -> Any:
    """As torch.nn.functional.conv_transpose2d and its siblings: w is (C, K / groups, ...).

    It is `conv_input_grad` with x as dy, and its errors speak of those.
    """
    if not hasattr(x, "shape") or not hasattr(w, "shape"):
        raise TypeError(f"x is a {type(x).__name__} and w a {type(w).__name__}, but both must be arrays.")
    rank = w.ndim - 2
    if rank < 1 or x.ndim <= rank:
        raise ValueError(
            f"x has shape {tuple(x.shape)} and w {tuple(w.shape)}. Both need spatial axes, equally many."
        )
    given = {"stride": stride, "padding": padding, "dilation": dilation, "output_padding": output_padding}
    steps, pads, spacings, extras = [
        along(integers(value, name), rank, name) for name, value in given.items()
    ]
    extents = []
    for axis in range(rank):
        if extras[axis] < 0 or extras[axis] >= max(steps[axis], spacings[axis], 1):
            raise ValueError(
                f"output_padding = {output_padding} must be from 0 to below the stride or the dilation."
            )
        reach = spacings[axis] * (w.shape[2 + axis] - 1) + 1
        extents.append((x.shape[axis - rank] - 1) * steps[axis] - 2 * pads[axis] + reach + extras[axis])
    shape = (*x.shape[: -rank - 1], w.shape[1] * groups, *extents)
    # A whole stride of output padding stands for one more element of x, which is zero.
    missing = [extras[axis] // max(steps[axis], 1) for axis in range(rank)]
    if any(missing):
        x = _append_zeros(x, missing)
    return conv_input_grad(
        x, w, shape, stride=stride, padding=padding, dilation=dilation, groups=groups, **options
    )


def describe_conv(
    a: Array,
    b: Array,
    *,
    input_shape: Sequence[int] | None = None,
    weight_shape: Sequence[int] | None = None,
    **options: Any,
) -> _core.Call:
    """A call for `explain`, `tune`, `warm` and `compile`. No element is read.

    It takes the arguments of `conv`; or with `input_shape` those of `conv_input_grad`, and with
    `weight_shape` those of `conv_weight_grad`.
    """
    if input_shape is not None and weight_shape is not None:
        raise ValueError(
            "input_shape and weight_shape are both given, and a call has one pass. Leave one out."
        )
    name = "conv_input_grad" if input_shape else "conv_weight_grad" if weight_shape else "conv"
    problem, arguments = _read(name, a, b, input_shape or weight_shape or (), **options)
    call: _core.Call = _core.convolution.describe(problem, *arguments)
    return call
