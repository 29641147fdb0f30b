"""The operator torch.ops.kukri.conv, for all three passes. Each is linear in both factors, and its gradients
are the other two."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from kukri import _config, _conv, _core, _recipe
from kukri._conv_problem import Problem, has_channels_last, result_shape
from kukri.torch import _operator
from kukri.torch._definition import SHARED, Operator
from kukri.torch._unfused import Unfused, empty_sums

_PROBLEM = (
    "str name, SymInt[] stride, SymInt[] padding, SymInt[] dilation, SymInt groups, bool same, "
    "SymInt[] gradient_shape, bool channels_last"
)

# For each pass and factor: the pass that gives its gradient, and whether the incoming gradient is that pass's
# first factor.
_GRADIENTS = {
    "conv": (("conv_input_grad", True), ("conv_weight_grad", False)),
    "conv_input_grad": (("conv", True), ("conv_weight_grad", True)),
    "conv_weight_grad": (("conv_input_grad", False), ("conv", False)),
}


def _launch(*arguments: Any) -> list[Tensor]:
    shared, problem = arguments[:SHARED], arguments[SHARED:]
    return _operator.as_list(_core.convolution.run(problem, *_recipe.to_arguments(*shared)))


def _shapes(*arguments: Any) -> list[Tensor]:
    a, bs, arrays, recipe, numbers, out_dtype, _, _ = arguments[:SHARED]
    problem = Problem(*arguments[SHARED:])
    _operator.require_one_place(a, [*bs, *arrays])
    sums = empty_sums(a, result_shape(problem, a, bs[0]), recipe)

    def like(result: Tensor) -> Tensor:
        order = list(range(result.ndim))
        if problem.channels_last and result.ndim > 2:
            order = [0, *order[2:], 1]
        return torch.empty_permuted(result.shape, order, dtype=result.dtype, device=a.device)

    return [like(result) for result in Unfused(a, bs[0]).results(recipe, [sums], arrays, numbers, out_dtype)]


def _run_plain(
    problem: Problem,
    a: Tensor,
    b: Tensor,
    *,
    config: _config.Config | None,
    device: str | None,
    out_dtype: object = None,
) -> Tensor:
    result: Tensor = _conv.run(
        problem, (a, b, None, out_dtype, None, 1, None, None, config, device, None, None)
    )
    return result


def _save(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    _operator.save(ctx, inputs[:SHARED], output)
    ctx.problem = Problem(*inputs[SHARED:])
    ctx.run = functools.partial(_run_plain, **ctx.multiply.keywords)
    ctx.multiply = functools.partial(ctx.run, ctx.problem)


def gradient_pass(
    problem: Problem, which: int, factors: Sequence[Tensor], gradient: Tensor
) -> tuple[Problem, Tensor, Tensor]:
    """The pass that gives the gradient of one of `factors`, and its own two."""
    x, other = factors[which], factors[1 - which]
    name, gradient_comes_first = _GRADIENTS[problem.name][which]
    channels_last = has_channels_last(x)
    found = Problem(
        name,
        *problem[1:6],
        () if name == "conv" else x.shape,
        problem.channels_last if channels_last is None else channels_last,
    )
    return (found, gradient, other) if gradient_comes_first else (found, other, gradient)


def _backward(ctx: Any, gradients: Sequence[Tensor | None]) -> tuple[Any, ...]:
    a, b, *arrays = ctx.saved_tensors
    with _operator.without_autocast(a):
        for_sums, *for_arrays = _operator.through_epilogue(ctx, a, [b], arrays, gradients)
        for_sums = None if for_sums is None else for_sums.to(a.dtype)
        for_a, for_b = (
            ctx.run(*gradient_pass(ctx.problem, which, (a, b), for_sums))
            if for_sums is not None and x.requires_grad
            else None
            for which, x in enumerate((a, b))
        )
    # torch takes an empty list for one of tensors, and wants a list of gradients for it.
    rest = [ctx.recipe, ctx.numbers, None, None, None, *ctx.problem]
    return for_a, [for_b], for_arrays, *([] if isinstance(x, list) and not x else None for x in rest)


conv = Operator("conv", _launch, _shapes, _save, _backward, _PROBLEM)
