"""The matrix product."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from kukri import _core
from kukri._arrays import Array, NeedsGradient
from kukri._config import Config, with_precision
from kukri._conv_problem import Problem

Epilogue: TypeAlias = Callable[..., _core.Expr | Sequence[_core.Expr]]


def torch_must_see(torch: Any, a: Array, b: object) -> bool:
    """Whether torch is compiling, casting or recording this call, which a direct launch would bypass."""
    if torch.compiler.is_dynamo_compiling():
        return True
    plain = (torch.Tensor, torch.nn.Parameter, tuple)
    return bool(
        type(a) not in plain
        or (type(b) not in plain and isinstance(b, torch.Tensor))
        or ((a.requires_grad or getattr(b, "requires_grad", False)) and torch.is_grad_enabled())
        or torch._C._is_any_autocast_enabled()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._is_tracing()
        or torch.autograd.forward_ad._current_level >= 0
    )


def matmul(
    a: Array,
    b: Array | tuple[Array, Array],
    *,
    out: Array | tuple[Array | None, ...] | None = None,
    out_dtype: object = None,
    c: Array | None = None,
    alpha: complex | Array = 1,
    beta: complex | Array | None = None,
    epilogue: Epilogue | None = None,
    scale_a: float | Array | None = None,
    scale_b: float | Array | tuple[Array, Array] | None = None,
    precision: str | None = None,
    config: Config | None = None,
    device: str | None = None,
) -> Any:
    """Computes epilogue(alpha·a·b + beta·c), with shapes as in numpy.matmul.

    GPU arrays are multiplied where they are, on the framework's current stream. Host arrays are copied
    to a GPU and back, or multiplied by the emulator if there is none. With torch, the call is
    differentiable, and takes part in autocast and torch.compile.

    Args:
        a: M×K, of any float or complex type, or int8 or uint8, with any strides. Leading axes are a batch.
        b: K×N, of a's type. It may be the other FP8 or 8-bit integer type, 8-bit against a 16-bit `a`, or a
            `PackedWeight`. Or a tuple of two, whose products the epilogue combines.
        out: Receives the result. For several results, a tuple with an array or None for each.
        out_dtype: The type of new matrix results: a torch or NumPy type, or a name. By default it is a's;
            for an 8-bit `a` it is bf16, or int32 if the result is an integer.
        c: Broadcasts to the product's shape, and may be `out` itself.
        alpha: A number, or an array of one element that is read when the kernel runs.
        beta: Like alpha. It is 1 if `c` is given; at 0, `c` is ignored.
        epilogue: A function from the unrounded result, an `Expr`, to one expression or a tuple of them.
            It is called in every call, so it sees current values.
        scale_a: Multiplies `a`: one number, M×1, or M×⌈K/128⌉ in fp32.
        scale_b: Multiplies `b`: one number, 1×N, or in fp32 ⌈K/128⌉×⌈N/128⌉ or ⌈K/128⌉×N. Two Bs take two.
        precision: "fma" to use no tensor cores, "tf32" to let them round fp32 inputs, or "fast" to let them
            keep FP8's sums to the end.
        config: Overrides for the planner.
        device: "cuda", "cuda:1" or "emulator". By default, where the arrays are.

    Returns:
        An array of a's kind and device, or a tuple of them if there are several results.

    Raises:
        ValueError: A shape, value or overlap is wrong. Nothing has been written.
        TypeError: An argument is the wrong kind of object.
        RuntimeError: A compiler or GPU is missing, or failed.
    """
    if precision is not None:
        config = with_precision(config, precision)
    return dispatch((a, b, out, out_dtype, c, alpha, beta, epilogue, config, device, scale_a, scale_b))


def launch(arguments: tuple[Any, ...], problem: Problem | None) -> Any:
    """Calls the bindings, unseen by any framework."""
    return _core.matmul(*arguments) if problem is None else _core.convolution.run(problem, *arguments)


def dispatch(arguments: tuple[Any, ...], problem: Problem | None = None) -> Any:
    """Takes the arguments of the bindings' matmul there, by way of the framework if that must see them."""
    a, b = arguments[:2]
    torch = sys.modules.get("torch")
    is_torch = torch is not None and isinstance(a, torch.Tensor)
    if not is_torch and (jax := sys.modules.get("jax")) is not None and isinstance(a, jax.Array):
        from kukri._jax import matmul as in_jax

        return in_jax(*arguments, problem=problem)
    if not is_torch or not torch_must_see(torch, a, b):
        try:
            return launch(arguments, problem)
        except NeedsGradient:
            # Only tracing the epilogue shows that one of its operands wants a gradient.
            if not is_torch:
                raise
    from kukri.torch._call import matmul as in_torch

    return in_torch(*arguments, problem=problem)


_DEFAULTS = dict(matmul.__kwdefaults__ or {})


def in_order(function: str, a: Any, b: Any, options: dict[str, Any]) -> tuple[Any, ...]:
    """The arguments of the bindings' matmul, from `matmul`'s keywords."""
    for name in options:
        if name not in _DEFAULTS:
            raise TypeError(f"{name} is no argument of {function}, which takes {', '.join(_DEFAULTS)}.")
    given = {**_DEFAULTS, **options}
    given["config"] = with_precision(given["config"], given.pop("precision"))
    scales = given.pop("scale_a"), given.pop("scale_b")
    return a, b, *given.values(), *scales


def describe(
    a: Array,
    b: Array | tuple[Array, Array],
    *,
    offsets: Array | None = None,
    gather: Array | None = None,
    **options: Any,
) -> _core.Call:
    """The call that `compile` takes, from the arguments of `matmul`, or with `offsets` of `grouped_matmul`.

    No element is read, so torch's meta tensors will do.
    """
    if gather is not None and offsets is None:
        raise ValueError("gather is given without offsets. It belongs to a grouped product.")
    return _core.describe(
        *in_order("matmul", a, b, options), None if offsets is None else (offsets, gather, False)
    )
