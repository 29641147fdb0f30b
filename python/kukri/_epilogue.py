"""The functions of epilogues. Each takes expressions, arrays and numbers, which broadcast as in NumPy."""

from __future__ import annotations

import json
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias, cast

from kukri import _core
from kukri._arrays import Array, dtype_name
from kukri._core import Expr
from kukri._recipe import Symbol, is_recording, quote

Operand: TypeAlias = Expr | complex | Array
Axis: TypeAlias = int | tuple[int, ...] | None


def _symbol(operation: str, arguments: Sequence[Operand], detail: str = "null") -> Expr:
    return cast(Expr, Symbol(operation, arguments, detail))


def apply(operation: str, *arguments: Operand) -> Expr:
    return _symbol(operation, arguments) if is_recording() else _core.apply(operation, *arguments)


class Function:
    """An elementwise function of your own, from floats to a float, in device C++.

    softsign = Function("softsign", ["x"], "return x / (1 + fabsf(x));")
    """

    def __init__(self, name: str, parameters: Sequence[str], body: str) -> None:
        self._function = _core.Function(name, parameters, body)
        self._definition = json.dumps([name, list(parameters), body])

    def __call__(self, *arguments: Operand) -> Expr:
        if is_recording():
            return _symbol("function", arguments, self._definition)
        return self._function(*arguments)


def abs(x: Operand) -> Expr:
    """|x|."""
    return apply("abs", x)


def round(x: Operand) -> Expr:
    """The nearest whole number, or of two the even one."""
    return apply("round", x)


def conj(x: Operand) -> Expr:
    """The complex conjugate."""
    return apply("conj", x)


def real(x: Operand) -> Expr:
    """The real part."""
    return apply("real", x)


def imag(x: Operand) -> Expr:
    """The imaginary part."""
    return apply("imag", x)


def exp(x: Operand) -> Expr:
    """e to the power x."""
    return apply("exp", x)


def log(x: Operand) -> Expr:
    """The natural logarithm."""
    return apply("log", x)


def sqrt(x: Operand) -> Expr:
    """The square root."""
    return apply("sqrt", x)


def rsqrt(x: Operand) -> Expr:
    """1 / sqrt(x)."""
    return apply("rsqrt", x)


def tanh(x: Operand) -> Expr:
    """The hyperbolic tangent."""
    return apply("tanh", x)


def sigmoid(x: Operand) -> Expr:
    """1 / (1 + exp(-x))."""
    return apply("sigmoid", x)


def relu(x: Operand) -> Expr:
    """maximum(x, 0)."""
    return apply("relu", x)


def silu(x: Operand) -> Expr:
    """x · sigmoid(x)."""
    return apply("silu", x)


def leaky_relu(x: Operand, negative_slope: Operand = 0.01) -> Expr:
    """x where it is positive, and negative_slope · x elsewhere."""
    return apply("leaky_relu", x, negative_slope)


def gelu(x: Operand, approximate: str = "none") -> Expr:
    """x · Φ(x), or its approximation by tanh if `approximate` is "tanh"."""
    if approximate not in ("none", "tanh"):
        raise ValueError(f'approximate = {approximate!r}, but must be "none" or "tanh".')
    return apply("gelu" if approximate == "none" else "gelu_tanh", x)


def pow(x: Operand, y: Operand) -> Expr:
    """x to the power y."""
    return apply("power", x, y)


def maximum(x: Operand, y: Operand) -> Expr:
    """The larger of x and y, or NaN if either is."""
    return apply("maximum", x, y)


def minimum(x: Operand, y: Operand) -> Expr:
    """The smaller of x and y, or NaN if either is."""
    return apply("minimum", x, y)


def clip(x: Operand, min: Operand | None = None, max: Operand | None = None) -> Expr:
    """x, held between the bounds that are given."""
    if min is None and max is None:
        raise ValueError("clip has neither min nor max. Give at least one.")
    if min is None:
        return minimum(x, max)
    return maximum(x, min) if max is None else minimum(maximum(x, min), max)


def where(condition: Operand, x: Operand, y: Operand) -> Expr:
    """x where the condition holds, and y elsewhere."""
    return apply("where", condition, x, y)


def per_group(x: Array) -> Expr:
    """In a grouped product, an array whose first axis is the group, such as a groups×N bias."""
    if not is_recording():
        return _core.per_group(x)
    symbol = Symbol("per_group", [x])
    symbol.shape = symbol.shape[1:]
    return cast(Expr, symbol)


def row_index(like: Expr) -> Expr:
    """Each element's row in the product. `like` is any expression of the product's shape."""
    return _symbol("row_index", [like]) if is_recording() else _core.row_index(like)


def column_index(like: Expr) -> Expr:
    """Each element's column in the product. `like` is any expression of the product's shape."""
    return _symbol("column_index", [like]) if is_recording() else _core.column_index(like)


def _reduce(reduction: str, x: Expr, axis: Axis, keepdims: bool) -> Expr:
    if keepdims:
        raise ValueError(
            f"{reduction} drops its axis, and its result cannot be fused further, so keepdims must be False. "
            "Return it from the epilogue and finish in a second step, or use kukri.reduce_groups."
        )
    axes = () if axis is None else axis if isinstance(axis, (tuple, list)) else (axis,)
    if not all(hasattr(one, "__index__") for one in axes):
        raise TypeError(f"{reduction}'s axis = {axis!r}, but must be an integer, a tuple of them or None.")
    if not axes and axis is not None:
        raise ValueError(f"{reduction}'s axis = () reduces nothing. Name an axis, or give None for all.")
    indices = [operator.index(one) for one in axes]
    if is_recording():
        return _symbol("reduce", [x], f'["{reduction}",{indices}]')
    return _core.reduce(reduction, x, indices)


def sum(x: Expr, axis: Axis = None, *, keepdims: bool = False) -> Expr:
    """The sum along `axis`, or of everything, in a fixed order."""
    return _reduce("sum", x, axis, keepdims)


def max(x: Expr, axis: Axis = None, *, keepdims: bool = False) -> Expr:
    """The largest value along `axis`, or of all. NaN propagates."""
    return _reduce("max", x, axis, keepdims)


def min(x: Expr, axis: Axis = None, *, keepdims: bool = False) -> Expr:
    """The smallest value along `axis`, or of all. NaN propagates."""
    return _reduce("min", x, axis, keepdims)


def argmax(x: Expr, axis: Axis = None, *, keepdims: bool = False) -> Expr:
    """The index of the first largest value along `axis`, or in the flattened array."""
    return _reduce("argmax", x, axis, keepdims)


def argmin(x: Expr, axis: Axis = None, *, keepdims: bool = False) -> Expr:
    """The index of the first smallest value along `axis`, or in the flattened array."""
    return _reduce("argmin", x, axis, keepdims)


def logsumexp(x: Expr, axis: Axis = None, *, keepdims: bool = False) -> Expr:
    """log(sum(exp(x))) along `axis`, or of everything, without overflow."""
    return _reduce("logsumexp", x, axis, keepdims)


def reduce_groups(reduction: str, x: Expr, columns: int) -> Expr:
    """Reduces each run of `columns` columns, and gives every element its run's result.

    `reduction` is "sum", "max", "min" or "logsumexp", and `columns` is 16, 32, 64 or 128. Unlike that
    of a whole row or column, the result can be used further.
    """
    if is_recording():
        return _symbol("reduce_groups", [x], f"[{quote(reduction, 'reduction')},{operator.index(columns)}]")
    return _core.reduce_groups(reduction, x, columns)


def quantize_groups(x: Expr, dtype: object = "e4m3") -> tuple[Expr, Expr]:
    """`x` in e4m3, e5m2 or int8, and an fp32 scale for each run of 128 columns.

    Return both from the epilogue. They are the next product's `a` and `scale_a`.
    """
    if not is_recording():
        return _core.quantize_groups(x, dtype)
    both = _symbol("quantize_groups", [x], quote(dtype_name(dtype) or dtype, "dtype"))
    return _symbol("item", [both], "0"), _symbol("item", [both], "1")


# For `tensor + expression`, torch names its own method. These are the expression's that do the same.
_REFLECTED = {
    "add": "__radd__",
    "sub": "__rsub__",
    "mul": "__rmul__",
    "div": "__rtruediv__",
    "pow": "__rpow__",
    "lt": "__gt__",
    "le": "__ge__",
    "gt": "__lt__",
    "ge": "__le__",
    "eq": "__eq__",
    "ne": "__ne__",
    "__and__": "__rand__",
    "__or__": "__ror__",
}


def _torch_function(cls: type, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
    """Without this, torch gets to the reflected operator by way of a C++ exception, which takes 10 µs."""
    reflected = _REFLECTED.get(function.__name__)
    if reflected is None or kwargs or not isinstance(args[-1], cls):
        raise TypeError(
            f"torch's {function.__name__} cannot take an epilogue's expression. "
            "Write operators and Kukri's functions, such as kukri.relu and kukri.where."
        )
    left, right = args
    return getattr(right, reflected)(left)


for _class in (Expr, Symbol):
    # As on NumPy's arrays, these are methods too.
    for _method in (sum, max, min, argmax, argmin, logsumexp, clip, conj, round):
        setattr(_class, _method.__name__, _method)
    for _part in (real, imag):
        setattr(_class, _part.__name__, property(_part))
    _class.__torch_function__ = classmethod(_torch_function)  # type: ignore[union-attr]

Expr.__array_ufunc__ = None  # NumPy then leaves `array + expression` to the expression.
