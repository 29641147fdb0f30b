"""Turns the arguments of matmul or conv into those of an operator. torch.compile interprets this code."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from kukri import _config, _recipe
from kukri._arrays import dtype_name
from kukri._conv_problem import Problem, result_shape
from kukri._packed import PackedWeight
from kukri.torch import _conv_operator, _grouped_operator, _operator
from kukri.torch._unfused import to_dtype


def require_tensors(values: Sequence[object], name: str) -> None:
    for value in values:
        if not isinstance(value, Tensor):
            raise TypeError(f"{name} is of type {type(value).__name__}, but must be a torch.Tensor, as a is.")


def autocast(x: Tensor) -> Tensor:
    """As for torch.matmul, which leaves fp64 alone."""
    device = "cuda" if x.is_cuda else "cpu"
    if not torch.is_autocast_enabled(device) or x.is_meta:
        return x
    dtype = torch.get_autocast_dtype(device)
    return (
        x.to(dtype) if x.dtype != dtype and x.dtype in (torch.float16, torch.bfloat16, torch.float32) else x
    )


def _pair_with_outputs(out: Any, count: int) -> list[Tensor | None]:
    if out is None:
        return [None] * count
    outputs = list(out) if isinstance(out, tuple) else [out]
    if len(outputs) != count:
        raise ValueError(f"out has {len(outputs)} arrays for {count} results. Give one, or None, for each.")
    require_tensors([output for output in outputs if output is not None], "out")
    return outputs


def copy_out(results: Sequence[Tensor], outputs: list[Tensor | None]) -> list[Tensor]:
    pairs = list(zip(results, outputs, strict=True))
    for result, output in pairs:
        if output is not None and output.shape != result.shape:
            raise ValueError(f"out has shape {tuple(output.shape)}, but the result {tuple(result.shape)}.")
    return [result if output is None else output.copy_(result) for result, output in pairs]


def _choose_operator(tensors: list[Tensor]) -> Callable[..., Sequence[Tensor]]:
    distributed = sys.modules.get("torch.distributed.tensor")
    if distributed is None or not any(isinstance(x, distributed.DTensor) for x in tensors):
        return _operator.matmul
    from kukri.torch._sharding import matmul as sharded_matmul

    return sharded_matmul


def matmul(
    a: Tensor,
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
    bs = list(b) if isinstance(b, tuple) else [b]
    named = _recipe.name_operands(scale_a, scale_b, groups)
    for index, one in enumerate(bs):
        if isinstance(one, PackedWeight):
            named[f"b{index}"] = one._handle
            bs[index] = a.new_empty((), dtype=torch.uint8).expand(one._shape)
    require_tensors(bs, "b")
    a, bs = autocast(a), [autocast(b) for b in bs]
    shape = None if problem is None else result_shape(problem, a, bs[0])
    if groups is not None:
        shape = _recipe.grouped_shape(a, bs[0], *groups[:2])
    symbols = _recipe.record(a, bs, c, alpha, beta, epilogue, shape)
    outputs = _pair_with_outputs(out, len(symbols))
    # The operator allocates its results. Those that are to be copied are first rounded as they will be.
    recipe = _recipe.Recipe(
        [
            symbol if output is None else symbol.astype(output.dtype)
            for symbol, output in zip(symbols, outputs, strict=True)
        ],
        named,
    )
    arrays = [x if isinstance(x, Tensor) else torch.as_tensor(x) for x in recipe.arrays]
    tensors = [a, *bs, *arrays, *(output for output in outputs if output is not None)]
    if out is not None and torch.is_grad_enabled() and any(x.requires_grad for x in tensors):
        raise ValueError("an argument requires grad, and out has no gradient. Use the returned result.")
    if forward_ad._current_level >= 0 and any(forward_ad.unpack_dual(x).tangent is not None for x in tensors):
        raise ValueError("an argument has a tangent, and Kukri has no forward-mode gradient. Use backward().")
    dtype = None if out_dtype is None else to_dtype(dtype_name(out_dtype), "out_dtype")
    options = (recipe.text, recipe.numbers, dtype, _config.to_text(config), device and str(device))
    if groups is not None:
        results = _grouped_operator.grouped_matmul(a, bs, arrays, *options)
        if out is not None:
            results = _grouped_operator.keep_rest(a, bs[0], arrays, recipe.text, list(results), outputs)
    elif problem is None:
        results = _choose_operator(tensors)(a, bs, arrays, *options)
    else:
        results = _conv_operator.conv(a, bs, arrays, *options, *problem)
    if out is not None:
        results = copy_out(results, outputs)
    return results[0] if len(results) == 1 else tuple(results)
