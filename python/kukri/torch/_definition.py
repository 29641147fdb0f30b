"""Defines an operator, and a short way round torch's dispatcher. torch.compile interprets `__call__`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

PARAMETERS = (
    "Tensor a, Tensor[] bs, Tensor[] arrays, str recipe, Scalar[] numbers, ScalarType? out_dtype, "
    "str config, str? device"
)
"""Those that every operator of Kukri's starts with, and `_recipe.to_arguments` takes."""
SHARED = PARAMETERS.count(",") + 1


class Kukri(torch.autograd.Function):
    """An operator's node in an eager graph. Autograd follows no lists, so it takes the tensors one by one."""

    @staticmethod
    def forward(ctx: Any, call: tuple[Operator, tuple[Any, ...]], *_: Tensor) -> tuple[Tensor, ...]:
        ctx.operator, arguments = call
        results = ctx.operator.launch(*arguments)
        ctx.operator.save(ctx, arguments, results)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        for_a, for_bs, for_arrays, *_ = ctx.operator.backward(ctx, gradients)
        return None, for_a, *for_bs, *for_arrays


def is_watched(tensors: Sequence[Tensor]) -> bool:
    """Whether anything but autograd must see the call."""
    if torch.compiler.is_dynamo_compiling() or torch._C._len_torch_dispatch_stack() or torch._C._is_tracing():
        return True
    for x in tensors:
        if (type(x) is not Tensor and type(x) is not torch.nn.Parameter) or x.is_meta:
            return True
    return torch._C._are_functorch_transforms_active()


class Operator:
    """torch.ops.kukri.`name`. The dispatcher takes many times as long as a launch, so eager calls skip it."""

    def __init__(
        self,
        name: str,
        launch: Callable[..., list[Tensor]],
        shapes: Callable[..., list[Tensor]],
        save: Callable[..., None],
        backward: Callable[..., tuple[Any, ...]],
        more_parameters: str = "",
    ) -> None:
        self.launch, self.save, self.backward = launch, save, backward
        schema = f"({PARAMETERS}{more_parameters and ', '}{more_parameters}) -> Tensor[]"
        registered = torch.library.custom_op(f"kukri::{name}", launch, mutates_args=(), schema=schema)
        registered.register_fake(shapes)
        registered.register_autograd(backward, setup_context=save)
        self.registered = registered

    def __call__(self, *arguments: Any) -> Sequence[Tensor]:
        tensors = (arguments[0], *arguments[1], *arguments[2])
        results: Sequence[Tensor]
        if is_watched(tensors):
            results = self.registered(*arguments)
        elif torch.is_grad_enabled() and torch._C._any_requires_grad(*tensors):
            results = Kukri.apply((self, arguments), *tensors)  # type: ignore[no-untyped-call]
        else:
            results = self.launch(*arguments)
        return results
