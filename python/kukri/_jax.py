"""Kukri on JAX's arrays, eagerly and inside jit: a callback that XLA gives its buffers and stream."""

from __future__ import annotations

import functools
import json
from typing import Any

import jax
import numpy
from jax.experimental.buffer_callback import buffer_callback

from kukri import _config, _core, _recipe
from kukri._arrays import DTYPES, Array, LentBuffer, dtype_name
from kukri._conv_problem import Problem, result_shape

_DLPACK_CPU = 1


def _lend(context: Any, buffer: Any) -> Array:
    if buffer.__dlpack_device__()[0] == _DLPACK_CPU:
        return numpy.asarray(buffer)
    address, _ = buffer.__cuda_array_interface__["data"]
    return LentBuffer(address, buffer.dtype.name, tuple(buffer.shape), context.stream)


def _stand_in(x: Array) -> Array:
    return numpy.broadcast_to(numpy.zeros((), x.dtype), x.shape)


def _multiply(
    a: Array,
    bs: tuple[Array, ...],
    arrays: list[Array],
    *,
    recipe: str,
    numbers: str,
    out_dtype: str | None,
    config: str,
    device: str | None,
    problem: Problem | None,
) -> list[Array]:
    describe, run = _core.describe, _core.matmul
    if problem is not None:
        describe = functools.partial(_core.convolution.describe, problem)
        run = functools.partial(_core.convolution.run, problem)

    def arguments(convert: Any, inputs: Any, *options: Any) -> tuple[Any, ...]:
        a, bs, arrays = jax.tree.map(convert, inputs)
        return _recipe.to_arguments(a, bs, arrays, recipe, json.loads(numbers), out_dtype, *options)

    def launch(context: Any, results: list[Any], *buffers: Any) -> None:
        lend = functools.partial(_lend, context)
        run(*arguments(lend, buffers, config, device, tuple(map(lend, results))))

    call = describe(*arguments(_stand_in, (a, bs, arrays), "", "H100"))
    _core.explain(call)  # It refuses bad arguments now. From the callback, XLA would raise its own error.
    types = [
        jax.ShapeDtypeStruct(shape, jax.dtypes.canonicalize_dtype(DTYPES[dtype]))
        for shape, dtype in call.results
    ]
    results: list[Array] = buffer_callback(launch, types, vmap_method="sequential")(a, bs, arrays)
    return results


_compiled = jax.jit(
    _multiply, static_argnames=["recipe", "numbers", "out_dtype", "config", "device", "problem"]
)


def matmul(
    a: Array,
    b: Any,
    out: Any,
    out_dtype: object,
    c: Any,
    alpha: Any,
    beta: Any,
    epilogue: Any,
    config: _config.Config | None,
    device: str | None,
    scale_a: Any,
    scale_b: Any,
    groups: _recipe.Groups | None = None,
    *,
    problem: Problem | None = None,
) -> Any:
    if out is not None:
        raise ValueError(
            "out cannot be given with JAX's arrays, which never change. Use the returned result."
        )
    bs = b if isinstance(b, tuple) else (b,)
    for one in bs:
        if not isinstance(one, jax.Array | numpy.ndarray):
            raise TypeError(f"b is of type {type(one).__name__}, but must be an array of JAX or NumPy.")
    shape = (
        _recipe.grouped_shape(a, bs[0], *groups[:2]) if groups else problem and result_shape(problem, a, b)
    )
    recipe = _recipe.Recipe(
        _recipe.record(a, bs, c, alpha, beta, epilogue, shape),
        _recipe.name_operands(scale_a, scale_b, groups),
    )
    results = _compiled(
        a,
        bs,
        recipe.arrays,
        recipe=recipe.text,
        numbers=json.dumps(recipe.numbers),  # As a key, a tuple would not tell 1 from 1.0.
        out_dtype=None if out_dtype is None else dtype_name(out_dtype) or str(out_dtype),
        config=_config.to_text(config),
        device=device,
        problem=problem,
    )
    return results[0] if len(results) == 1 else tuple(results)
