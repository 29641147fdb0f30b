"""Floats to the narrow operands of a product."""

from __future__ import annotations

from typing import Any

from kukri import _core
from kukri._arrays import Array, Shape, framework_of
from kukri._packed import PackedWeight, plain

_FOUR_BITS = ("int4", "mxfp4", "nvfp4")

# The rows and columns that share a scale. None is all of them.
_SPANS = {
    "matrix": (None, None),
    "row": (1, None),
    "column": (None, 1),
    "1x128": (1, 128),
    "128x1": (128, 1),
    "128x128": (128, 128),
}


def _scales_shape(shape: Shape, per: str) -> Shape:
    if per == "tensor":
        return ()
    if per not in _SPANS:
        raise ValueError(f"per = {per!r}, but must be one of 'tensor', {', '.join(map(repr, _SPANS))}.")
    counts = (
        1 if span is None else -(-extent // span)
        for extent, span in zip(shape[-2:], _SPANS[per], strict=True)
    )
    return (*shape[:-2], *counts)


def quantize(
    x: Array,
    dtype: object,
    per: str | None = None,
    *,
    order: str | None = None,
    group_size: int | None = None,
    device: object = None,
) -> Any:
    """Rounds floats to a narrow type, scaled so that the largest under each scale just fits.

    Args:
        x: A matrix or a batch of them, in fp16, bf16 or fp32, with any strides.
        dtype: "e4m3", "e5m2" or "int8", or such a type of torch or NumPy. For a K×N weight, also "int4",
            "mxfp4" or "nvfp4".
        per: What shares a scale in 8 bits: "tensor" (the default), "matrix", "row", "column", "1x128",
            "128x1" or "128x128".
        order: How 8-bit values are stored: "row_major" or "column_major". By default, as x is. Products are
            fastest with a row-major a and a column-major b.
        group_size: For "int4": 32, 64, a multiple of 128 (the default is 128), or -1 for the whole column.
        device: "cuda", "cuda:1" or "emulator". By default, where x is.

    Returns:
        For 8 bits, the values and their fp32 scales, which multiply them, as `matmul` takes both. The call
        does not synchronise. For 4 bits, a `PackedWeight`.
    """
    if isinstance(dtype, str) and dtype in _FOUR_BITS:
        if per is not None or order is not None:
            raise ValueError(f"per and order are for 8 bits, but dtype = {dtype!r}. Leave them out.")
        return PackedWeight(_core.quantize_weight(plain(x), dtype, group_size, device))
    name = _core.dtype_name(dtype)
    if name not in ("e4m3", "e5m2", "int8"):
        raise ValueError(f"dtype = {name}, but must be e4m3, e5m2, int8, {', '.join(_FOUR_BITS)}.")
    if group_size is not None:
        raise ValueError(
            f"group_size = {group_size} is for 'int4'. For {name}, give per, such as per='1x128'."
        )
    if order not in (None, "row_major", "column_major"):
        raise ValueError(f"order = {order!r}, but must be 'row_major' or 'column_major'.")
    kind: type = type(x)
    framework: Any = framework_of(kind)
    if not hasattr(framework, "empty"):
        raise TypeError(f"x is of type {kind.__name__}, but must be a torch, NumPy or CuPy array.")
    x, _, _, shape, strides, _ = framework.read(x, "x", False)
    if len(shape) < 2:
        raise ValueError(f"x has shape {tuple(shape)}, but must be a matrix or a batch of them.")
    scales, _ = framework.empty(x, _scales_shape(shape, per or "tensor"), "fp32", None)
    if order == "column_major" or (order is None and strides[-2] == 1 and strides[-1] != 1):
        q = framework.empty(x, (*shape[:-2], shape[-1], shape[-2]), name, None)[0].swapaxes(-1, -2)
    else:
        q, _ = framework.empty(x, shape, name, None)
    _core.quantize(x, q, scales, device)
    return q, scales
