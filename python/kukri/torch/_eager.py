"""A layer in eager mode. Recording its bias as an epilogue would take longer than its three launches."""

from __future__ import annotations

from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor
from torch.autograd import forward_ad

from kukri import _core
from kukri._conv_problem import Problem
from kukri._matmul import dispatch
from kukri.torch._call import autocast
from kukri.torch._conv_operator import gradient_pass
from kukri.torch._definition import is_watched
from kukri.torch._operator import sum_to, without_autocast

_FLOATS = (torch.bfloat16, torch.float16, torch.float32, torch.float64)


class Passes(Protocol):
    """What differs between layers."""

    def forward(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Any: ...

    def gradient(self, which: int, factors: tuple[Tensor, Tensor], dy: Tensor, dtype: torch.dtype) -> Any:
        """That of x if `which` is 0, or of the weight."""


def _arguments(
    a: Tensor, b: Tensor, dtype: torch.dtype | None, bias: Tensor | None = None
) -> tuple[Any, ...]:
    epilogue = None if bias is None else lambda acc: acc + bias
    return a, b, None, dtype, None, 1, None, epilogue, None, None, None, None


class Product(NamedTuple):
    transposes_weight: bool

    def forward(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Any:
        return _core.matmul(*_arguments(x, weight.mT if self.transposes_weight else weight, None, bias))

    def gradient(self, which: int, factors: tuple[Tensor, Tensor], dy: Tensor, dtype: torch.dtype) -> Any:
        x, weight = factors
        if which == 0:
            return dispatch(_arguments(dy, weight if self.transposes_weight else weight.mT, dtype))
        left, right = (dy, x) if self.transposes_weight else (x, dy)
        return dispatch(_arguments(left.flatten(0, -2).mT, right.flatten(0, -2), dtype))


class Convolution(NamedTuple):
    problem: Problem

    def forward(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Any:
        return _core.convolution.run(self.problem, *_arguments(x, weight, None, bias))

    def gradient(self, which: int, factors: tuple[Tensor, Tensor], dy: Tensor, dtype: torch.dtype) -> Any:
        problem, a, b = gradient_pass(self.problem, which, factors, dy)
        return dispatch(_arguments(a, b, dtype), problem)


class KukriLayer(torch.autograd.Function):
    """Gradients go straight to what autocast has not rounded, in its type, which spares a copy of each."""

    @staticmethod
    def forward(
        ctx: Any, passes: Passes, x: Tensor, weight: Tensor, bias: Tensor | None, *rounded: Tensor
    ) -> Any:
        ctx.passes, ctx.dtypes = passes, (x.dtype, weight.dtype)
        # Beside a frozen weight only x's shape is needed, so its memory may go.
        kept = rounded[0] if weight.requires_grad else rounded[0].new_empty(()).expand(x.shape)
        ctx.save_for_backward(bias, kept, rounded[1])
        return passes.forward(rounded[0], rounded[1], bias)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (dy,), (bias, x, weight), wanted = gradients, ctx.saved_tensors, ctx.needs_input_grad
        with without_autocast(x):
            for_x = ctx.passes.gradient(0, (x, weight), dy, ctx.dtypes[0]) if wanted[1] else None
            for_weight = ctx.passes.gradient(1, (x, weight), dy, ctx.dtypes[1]) if wanted[2] else None
            return None, for_x, for_weight, sum_to(dy, bias) if wanted[3] else None, None, None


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
        y = passes.forward(*rounded, bias)
    return y
