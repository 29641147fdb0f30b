"""A layer in eager mode. Recording its bias as an epilogue would take longer than its three launches."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor
from torch.autograd import forward_ad

from kukri._arrays import DTYPES
from kukri._conv_problem import Problem, make_problem
from kukri._matmul import dispatch, launch
from kukri.torch._call import autocast
from kukri.torch._conv_operator import gradient_pass
from kukri.torch._definition import is_watched
from kukri.torch._operator import sum_to, without_autocast

_FLOATS = {getattr(torch, DTYPES[name]): name for name in ("bf16", "fp16", "fp32", "fp64")}

Pass = tuple[Tensor, Tensor, Problem | None]
"""A product's two factors, or a convolution's and its settings."""


class Passes(Protocol):
    """What differs between layers."""

    def forward(self, x: Tensor, weight: Tensor) -> Pass: ...

    def gradient(self, which: int, x: Tensor, weight: Tensor, dy: Tensor) -> Pass:
        """That of x if `which` is 0, or of the weight."""


def _compute(by: Callable[..., Any], of: Pass, dtype: str | None, bias: Tensor | None = None) -> Any:
    epilogue = None if bias is None else lambda acc: acc + bias
    return by((of[0], of[1], None, dtype, None, 1, None, epilogue, None, None, None, None), of[2])


class Product(NamedTuple):
    transposes_weight: bool

    def forward(self, x: Tensor, weight: Tensor) -> Pass:
        return x, weight.mT if self.transposes_weight else weight, None

    def gradient(self, which: int, x: Tensor, weight: Tensor, dy: Tensor) -> Pass:
        if which == 0:
            return dy, weight if self.transposes_weight else weight.mT, None
        left, right = (dy, x) if self.transposes_weight else (x, dy)
        return left.flatten(0, -2).mT, right.flatten(0, -2), None


class Convolution(NamedTuple):
    problem: Problem
    gradients: tuple[Problem, ...]

    def forward(self, x: Tensor, weight: Tensor) -> Pass:
        return x, weight, self.problem

    def gradient(self, which: int, x: Tensor, weight: Tensor, dy: Tensor) -> Pass:
        return (dy, weight, self.gradients[0]) if which == 0 else (x, dy, self.gradients[1])


@functools.lru_cache(maxsize=4096)
def _convolution_of(layouts: tuple[Any, ...], settings: tuple[Any, ...]) -> Convolution:
    factors = [torch.empty_strided(*layout, device="meta") for layout in layouts]
    problem = make_problem("conv", factors[0], factors[1], (), *settings)
    return Convolution(problem, tuple(gradient_pass(problem, i, factors, factors[0])[0] for i in (0, 1)))


def convolution(x: Tensor, weight: Tensor, stride: Any, padding: Any, dilation: Any, groups: int) -> Passes:
    """A layer's settings may have been replaced by lists, which are no keys."""
    settings = [tuple(each) if isinstance(each, list) else each for each in (stride, padding, dilation)]
    return _convolution_of(((x.shape, x.stride()), (weight.shape, weight.stride())), (*settings, groups))


def _gradients(ctx: Any, dy: Tensor, by: Callable[..., Any]) -> tuple[Tensor | None, ...]:
    (bias, x, weight), wanted = ctx.saved_tensors, ctx.needs_input_grad
    for_x = _compute(by, ctx.passes.gradient(0, x, weight, dy), ctx.dtypes[0]) if wanted[1] else None
    for_weight = _compute(by, ctx.passes.gradient(1, x, weight, dy), ctx.dtypes[1]) if wanted[2] else None
    return None, for_x, for_weight, sum_to(dy, bias) if wanted[3] else None, None, None


class KukriLayer(torch.autograd.Function):
    """Gradients go straight to what autocast has not rounded, in its type, which spares a copy of each."""

    @staticmethod
    def forward(
        ctx: Any, passes: Passes, x: Tensor, weight: Tensor, bias: Tensor | None, *rounded: Tensor
    ) -> Any:
        ctx.passes, ctx.dtypes = passes, (_FLOATS[x.dtype], _FLOATS[weight.dtype])
        # Beside a frozen weight only x's shape is needed, so its memory may go.
        kept = rounded[0] if weight.requires_grad else rounded[0].new_empty(()).expand(x.shape)
        ctx.save_for_backward(bias, kept, rounded[1])
        return _compute(launch, passes.forward(*rounded), None, bias)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        if not torch.is_grad_enabled() and forward_ad._current_level < 0 and not is_watched(gradients):
            return _gradients(ctx, gradients[0], launch)
        with without_autocast(gradients[0]):
            return _gradients(ctx, gradients[0], dispatch)


def takes(x: Tensor, weight: Tensor, bias: Tensor | None) -> bool:
    """Whether nothing but autograd and autocast must see the layer, and its arguments are the usual ones."""
    return (
        not is_watched((x, weight) if bias is None else (x, weight, bias))
        and forward_ad._current_level < 0
        and x.dtype in _FLOATS
        and weight.dtype in _FLOATS
        and x.ndim > 1
    )


def run(passes: Passes, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    rounded = autocast(x), autocast(weight)
    y: Tensor
    if torch.is_grad_enabled():
        y = KukriLayer.apply(passes, x, weight, bias, *rounded)  # type: ignore[no-untyped-call]
    else:
        y = _compute(launch, passes.forward(*rounded), None, bias)
    return y
