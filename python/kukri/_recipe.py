"""Epilogues as data, for frameworks that trace a program before its arrays exist.

`record` calls an epilogue on `Symbol`s, and gives a text and the arrays and numbers that the text refers
to. torch.compile interprets `record` and `Symbol`, so they keep to plain Python.
"""

from __future__ import annotations

import contextvars
import functools
import json
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

from kukri import _config, _core
from kukri._arrays import Array, Shape, dtype_name
from kukri._packed import weight_of

Number = bool | int | float
Groups = tuple[Array, Array | None, bool]
"""Offsets, a gather index, and whether `out` counts as newly allocated."""
INDICES = ("offsets", "gather")

_recording = contextvars.ContextVar("recording", default=False)


def _is_compiling() -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and torch.compiler.is_dynamo_compiling()


def is_recording() -> bool:
    """Whether Kukri's functions now give a `Symbol`, in place of an `Expr`."""
    return _is_compiling() or _recording.get()


def broadcast(shapes: Sequence[Shape]) -> Shape:
    """Checks nothing, since extents may be symbolic. A mismatch is refused when the call is made."""
    result: list[int] = []
    for shape in shapes:
        if not result:
            result = list(shape)
            continue
        result = [1] * (len(shape) - len(result)) + result
        for axis in range(-len(shape), 0):
            if shape[axis] != 1:
                result[axis] = shape[axis]
    return tuple(result)


def product_shape(a: Array, b: Array) -> Shape:
    left, right = tuple(a.shape), tuple(b.shape)
    if len(right) <= 2:
        return left[:-1] + right[1:]
    return broadcast([left[:-2], right[:-2]]) + left[-2:-1] + right[-1:]


def grouped_shape(a: Array, b: Array, offsets: Array, gather: Array | None) -> Shape:
    for name, indices in zip(INDICES, (offsets, gather), strict=True):
        if indices is not None and not hasattr(indices, "dtype"):
            raise TypeError(f"{name} is of type {type(indices).__name__}, but must be an array.")
    if a.ndim < 2 or b.ndim < 2 or offsets.ndim != 1 or (gather is not None and gather.ndim != 1):
        raise ValueError(
            f"a, b and offsets have {a.ndim}, {b.ndim} and {offsets.ndim} axes. See help(grouped_matmul)."
        )
    matrix = (a.shape[-2] if gather is None else gather.shape[0], b.shape[-1])
    return matrix if a.ndim < b.ndim else (offsets.shape[0], *matrix)


def _shape_of(value: object) -> Shape:
    if isinstance(value, Symbol):
        return value.shape
    # torch.compile cannot ask a symbolic number for an attribute.
    return () if isinstance(value, (int, float, complex)) else tuple(getattr(value, "shape", ()))


def quote(name: object, argument: str) -> str:
    """A type's or a reduction's name, as JSON."""
    if not isinstance(name, str) or not name.isidentifier():
        raise ValueError(f'{argument} = {name} is not a name, such as "fp32" or "max".')
    return f'"{name}"'


def _operator(operation: str, swapped: bool = False) -> Callable[..., Symbol]:
    def method(*arguments: object) -> Symbol:
        return Symbol(operation, arguments[::-1] if swapped else arguments)

    return method


class Symbol:
    """Stands for an `Expr`. `detail` is JSON: whatever the operation takes besides its arguments."""

    __array_ufunc__ = None

    def __init__(self, operation: str, arguments: Sequence[object], detail: str = "null") -> None:
        self.operation = operation
        self.arguments = arguments
        self.detail = detail
        self.shape = broadcast([_shape_of(argument) for argument in arguments])
        self.step = -1

    def astype(self, dtype: object) -> Symbol:
        return Symbol("astype", [self], quote(dtype_name(dtype) or dtype, "astype's dtype"))

    def __bool__(self) -> NoReturn:
        raise TypeError("an expression has no value until the kernel runs. Write kukri.where, &, | or ~.")

    def __pos__(self) -> Symbol:
        return self

    __add__, __radd__ = _operator("add"), _operator("add", swapped=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", swapped=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", swapped=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", swapped=True)
    __pow__, __rpow__ = _operator("power"), _operator("power", swapped=True)
    __and__, __rand__ = _operator("logical_and"), _operator("logical_and", swapped=True)
    __or__, __ror__ = _operator("logical_or"), _operator("logical_or", swapped=True)
    __lt__, __gt__ = _operator("less"), _operator("less", swapped=True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", swapped=True)
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")  # type: ignore[assignment]
    __neg__, __abs__, __invert__ = _operator("negative"), _operator("abs"), _operator("logical_not")


def _require_operand(value: object, name: str) -> None:
    if not isinstance(value, (int, float, complex)) and not hasattr(value, "dtype"):
        raise TypeError(f"{name} is of type {type(value).__name__}, but must be a number or an array.")


class Recipe:
    """An epilogue whose steps are in order. It holds no extent or value, so calls share its text.

    `named` are operands that the product itself takes, such as its scales.
    """

    def __init__(self, results: Sequence[Symbol], named: dict[str, object] | None = None) -> None:
        self.arrays: list[Array] = []
        self.numbers: list[Number] = []
        self._steps: list[str] = []
        indices = [self._add(result) for result in results]
        names = [f'"{name}":{self._add(value)}' for name, value in (named or {}).items()]
        self.text = f"[[{','.join(self._steps)}],{indices},{{{','.join(names)}}}]"

    def _add(self, value: object) -> int:
        if isinstance(value, Symbol):
            if value.step < 0:
                inputs = [self._add(argument) for argument in value.arguments]
                value.step = self._write(value.operation, inputs, value.detail)
            return value.step
        if isinstance(value, complex):
            return self._write("complex", [self._add(value.real), self._add(value.imag)], "null")
        if isinstance(value, (bool, int, float)):
            self.numbers.append(value)
            return self._write("number", [], str(len(self.numbers) - 1))
        _require_operand(value, "an operand of the epilogue")
        self.arrays.append(value)
        return self._write("array", [], str(len(self.arrays) - 1))

    def _write(self, operation: str, inputs: list[int], detail: str) -> int:
        self._steps.append(f'["{operation}",{inputs},{detail}]')
        return len(self._steps) - 1


def _scale(value: Any, name: str) -> Any:
    _require_operand(value, name)
    shape = _shape_of(value)
    if any(extent != 1 for extent in shape):
        raise ValueError(f"{name} has shape {shape}, but must have one element.")
    return value.reshape(()) if shape else value


def _like_sums(value: Any, a: Array) -> Any:
    """A whole alpha or beta leaves a product of integers exact."""
    is_whole = isinstance(value, float) and dtype_name(a.dtype) in ("int8", "uint8") and value % 1 == 0
    return int(value) if is_whole and -(2**31) < value < 2**31 else value


def name_operands(scale_a: object, scale_b: object, groups: Groups | None = None) -> dict[str, object]:
    """A call's scales and indices, for a `Recipe`."""
    named = {} if scale_a is None else {"scale_a": scale_a}
    for index, scale in enumerate(
        () if scale_b is None else scale_b if isinstance(scale_b, tuple) else (scale_b,)
    ):
        named[f"scale_b{index}"] = scale
    for name, scale in named.items():
        _require_operand(scale, name[:7])
    for name, indices in zip(INDICES, groups or (), strict=False):
        if indices is not None:
            named[name] = indices
    return named


def _call(epilogue: Callable[..., Any], values: Sequence[Symbol]) -> Any:
    if not callable(epilogue):
        raise TypeError(f"epilogue is of type {type(epilogue).__name__}, but must be a function.")
    if _is_compiling():
        return epilogue(*values)
    token = _recording.set(True)
    try:
        return epilogue(*values)
    finally:
        _recording.reset(token)


def record(
    a: Array,
    bs: Sequence[Array],
    c: Array | None,
    alpha: Any,
    beta: Any,
    epilogue: Any,
    shape: Shape | None = None,
) -> list[Symbol]:
    """The results of epilogue(alpha·a·b + beta·c), for a `Recipe`. `shape` is for other operations."""
    if len(bs) not in (1, 2):
        raise ValueError(f"b is a tuple of {len(bs)} arrays, but must be one array or a tuple of two.")
    if c is None and beta is not None and not (isinstance(beta, (int, float)) and beta == 0):
        raise ValueError("beta is given, but c is not. Give c, or leave beta out.")
    if c is not None and len(bs) > 1:
        raise ValueError("c cannot be given with two Bs. Add it in the epilogue.")
    values = []
    for index, b in enumerate(bs):
        value = Symbol("product", [], str(index))
        value.shape = product_shape(a, b) if shape is None else shape
        if not (isinstance(alpha, (int, float)) and alpha == 1):
            value = Symbol("add_scaled", [0, _scale(_like_sums(alpha, a), "alpha"), value])
        if c is not None:
            _require_operand(c, "c")
            if broadcast([_shape_of(c), value.shape]) != broadcast([value.shape, _shape_of(c)]):
                raise ValueError(f"c has shape {_shape_of(c)}, which does not broadcast to {value.shape}.")
            value = Symbol(
                "add_scaled", [value, _scale(_like_sums(1 if beta is None else beta, a), "beta"), c]
            )
        values.append(value)
    returned = values if epilogue is None else _call(epilogue, values)
    results = list(returned) if isinstance(returned, (tuple, list)) else [returned]
    if not results or not all(isinstance(result, Symbol) for result in results):
        raise TypeError("the epilogue's result must be an expression of its argument, or a tuple of them.")
    return results


PLAIN = Recipe([Symbol("product", [], "0")]).text
"""The recipe of a product with no epilogue."""


class Step(NamedTuple):
    operation: str
    inputs: list[int]
    detail: Any


class Parsed(NamedTuple):
    steps: list[Step]
    results: list[int]
    named: dict[str, int]


@functools.lru_cache(maxsize=1024)
def parse(text: str) -> Parsed:
    """A recipe's steps, and which of them are its results and its named operands."""
    steps, results, named = json.loads(text)
    return Parsed([Step(*fields) for fields in steps], results, named)


def evaluate(
    text: str,
    products: Sequence[Any],
    arrays: Sequence[Any],
    numbers: Sequence[Any],
    perform: Callable[[Step, list[Any]], Any],
) -> list[Any]:
    """A recipe's results, where `perform` gives a step's value from those of its inputs."""
    steps, results, _ = parse(text)
    leaves = {"product": products, "array": arrays, "number": numbers}
    values: list[Any] = []
    for step in steps[: max(results) + 1]:
        if step.operation in leaves:
            values.append(leaves[step.operation][step.detail])
        elif step.operation == "item":
            values.append(values[step.inputs[0]][step.detail])
        else:
            values.append(perform(step, [values[index] for index in step.inputs]))
    return [values[index] for index in results]


def _build_expr(step: Step, inputs: list[Any]) -> Any:
    match step.operation:
        case "astype":
            return inputs[0].astype(step.detail)
        case "function":
            return _core.Function(*step.detail)(*inputs)
        case "reduce" | "reduce_groups":
            return getattr(_core, step.operation)(step.detail[0], inputs[0], step.detail[1])
        case "quantize_groups":
            return _core.quantize_groups(inputs[0], step.detail)
        case "row_index" | "column_index" | "per_group":
            return getattr(_core, step.operation)(inputs[0])
    return _core.apply(step.operation, *inputs)


def to_arguments(
    a: Array,
    bs: Sequence[Array],
    arrays: Sequence[Array],
    text: str,
    numbers: Sequence[Number],
    out_dtype: object,
    config: str,
    device: str | None,
    out: object = None,
) -> tuple[Any, ...]:
    """The arguments of the bindings' matmul, for the call that a recipe was recorded from."""
    steps, _, indices = parse(text)

    def leaf(index: int) -> Any:
        operation, inputs, detail = steps[index]
        if operation == "complex":
            return complex(*map(leaf, inputs))
        return (arrays if operation == "array" else numbers)[detail]

    def epilogue(*products: Any) -> list[Any]:
        return evaluate(text, products, arrays, numbers, _build_expr)

    named = {name: leaf(index) for name, index in indices.items()}
    if not named:
        return a, tuple(bs), out, out_dtype, None, 1, None, epilogue, _config.from_text(config), device
    factors = tuple(weight_of(named[f"b{i}"]) if f"b{i}" in named else b for i, b in enumerate(bs))
    scales = tuple(scale for name, scale in named.items() if name.startswith("scale_b"))
    options = (epilogue, _config.from_text(config), device, named.get("scale_a"), scales or None)
    groups = (named["offsets"], named.get("gather"), True) if "offsets" in named else None
    return a, factors, out, out_dtype, None, 1, None, *options, groups
