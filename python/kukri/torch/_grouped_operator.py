"""The operator torch.ops.kukri.grouped_matmul. Its offsets and gather index are named in its recipe."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

import kukri
from kukri import _recipe
from kukri.torch import _operator
from kukri.torch._definition import Operator
from kukri.torch._unfused import Unfused, empty_sums


class _Groups(Unfused):
    """Computes a recipe as the kernel does: rows outside the groups are zero, and enter no reduction."""

    def __init__(self, a: Tensor, b: Tensor, arrays: Sequence[Tensor], recipe: str) -> None:
        super().__init__(a, b)
        steps, _, named = _recipe.parse(recipe)
        self.offsets: Tensor = arrays[steps[named["offsets"]].detail]
        self.gather = arrays[steps[named["gather"]].detail] if "gather" in named else None
        self.shape = _recipe.grouped_shape(a, b, self.offsets, self.gather)
        self.along_k = b.ndim == 2

    @functools.cached_property
    def _rows(self) -> Tensor:
        return torch.arange(self.shape[-2], device=self._a.device)

    @functools.cached_property
    def _group_of_row(self) -> Tensor:
        """The number of groups, for a row that is past them all."""
        return torch.searchsorted(
            self.offsets.to(self._a.device, torch.int64).contiguous(), self._rows, right=True
        )

    @functools.cached_property
    def inside(self) -> Tensor:
        """Whether each row belongs to a group, with an axis for the columns."""
        if self.along_k:
            return self._rows[:, None] >= 0
        if len(self.shape) == 2:
            return self._group_of_row[:, None] < self.offsets.shape[0]
        return self._rows[:, None] < self.offsets.to(self._a.device)[:, None, None]

    def inside_of(self, step: _recipe.Step) -> Tensor | None:
        """`inside` for the result that a step gives, unless that has no rows."""
        if step.operation != "reduce":
            return self.inside
        axes = [axis % len(self.shape) for axis in step.detail[1]]
        return self.inside[..., 0] if axes == [len(self.shape) - 1] else None

    def results(self, recipe: str, /, *arguments: Any) -> list[Tensor]:
        steps, indices, _ = _recipe.parse(recipe)
        masks = [self.inside_of(steps[index]) for index in indices]
        return [
            x if mask is None or x.itemsize == 1 else torch.where(mask, x, 0)
            for x, mask in zip(super().results(recipe, *arguments), masks, strict=True)
        ]

    def _perform(self, step: _recipe.Step, inputs: list[Tensor]) -> Any:
        if step.operation == "per_group":
            x = inputs[0].reshape(*inputs[0].shape[:1], *(1, 1, *inputs[0].shape[1:])[-2:])
            if len(self.shape) == 3:
                return x
            group = self._group_of_row.clamp(max=x.shape[0] - 1)
            return x[group, self._rows if x.shape[1] > 1 else 0]
        if step.operation == "row_index":
            return self._rows[:, None].expand(self.shape)
        # Selecting stops whatever comes back from a row outside, even a NaN.
        inputs = [torch.where(self.inside, x, x.detach()) if x.requires_grad else x for x in inputs]
        if step.operation == "reduce" and self.inside_of(step) is None:
            x, name = self._widen(inputs[0]), step.detail[0]
            edge = math.inf if x.is_floating_point() else torch.iinfo(torch.int64).max
            inputs = [
                torch.where(self.inside, x, 0 if name == "sum" else edge if name.endswith("min") else -edge)
            ]
        return super()._perform(step, inputs)


def _keep_rest(
    a: Tensor,
    b: Tensor,
    arrays: list[Tensor],
    recipe: str,
    results: list[Tensor],
    outputs: list[Tensor | None],
) -> list[Tensor]:
    """The results, with what each given output holds in the rows outside the groups."""
    groups = _Groups(a, b, arrays, recipe)
    steps, indices, _ = _recipe.parse(recipe)
    kept = []
    for index, result, output in zip(indices, results, outputs, strict=True):
        # A result that has an output is rounded to its type, in one last step.
        mask = (
            None
            if output is None or output.shape != result.shape
            else groups.inside_of(steps[steps[index].inputs[0]])
        )
        kept.append(result.clone() if mask is None or output is None else torch.where(mask, result, output))
    return kept


def _shapes(
    a: Tensor,
    bs: list[Tensor],
    arrays: list[Tensor],
    recipe: str,
    numbers: list[_recipe.Number],
    out_dtype: torch.dtype | None,
    *_: object,
) -> list[Tensor]:
    groups = _Groups(a, bs[0], arrays, recipe)
    _operator.require_one_place(a, [x for x in (*bs, *arrays) if x is not groups.offsets or not x.is_cpu])
    products = [empty_sums(a, groups.shape, recipe) for _ in bs]
    return [
        a.new_empty(x.shape, dtype=x.dtype)
        for x in groups.results(recipe, products, arrays, numbers, out_dtype)
    ]


def _through_product(
    groups: _Groups, a: Tensor, b: Tensor, gradient: Tensor | None, options: dict[str, Any]
) -> tuple[Tensor | None, Tensor | None]:
    if gradient is None:
        return None, None
    gradient = _operator.like(gradient, a)

    def multiply(left: Tensor, right: Tensor) -> Tensor:
        result: Tensor = kukri.grouped_matmul(left, right, groups.offsets, **options)
        return result

    if groups.along_k:
        return multiply(b.conj(), gradient.mT).mT if a.requires_grad else None, multiply(
            a.mH, gradient
        ) if b.requires_grad else None
    for_a = multiply(gradient, b.mH) if a.requires_grad else None
    if groups.gather is not None:
        index = groups.gather.clamp(0, a.shape[0] - 1)
        if for_a is not None:
            # Unlike index_add, this adds in a fixed order.
            for_a = torch.zeros_like(a).index_put((index,), for_a, accumulate=True)
        a = a[index] if b.requires_grad else a
    if not b.requires_grad:
        return for_a, None
    if a.ndim == 3:
        left, right = (torch.where(groups.inside, x, 0) for x in (a, gradient))
        return for_a, kukri.matmul(left.mH, right, **options)
    # The gradient is stored as the weight is.
    return for_a, multiply(gradient.mT, a.conj()).mT if b.stride(-2) == 1 else multiply(a.mH, gradient)


def _backward(ctx: Any, gradients: Sequence[Tensor | None]) -> tuple[Any, ...]:
    a, *rest = ctx.saved_tensors
    bs, arrays = rest[: ctx.b_count], rest[ctx.b_count :]
    groups = _Groups(a, bs[0], arrays, ctx.recipe)
    ctx.multiply = functools.partial(
        kukri.grouped_matmul, offsets=groups.offsets, gather=groups.gather, **ctx.options
    )
    with _operator.without_autocast(a):
        found = _operator.through_epilogue(ctx, a, bs, arrays, gradients, groups)
        pairs = [_through_product(groups, a, b, found[i], ctx.options) for i, b in enumerate(bs)]
    return _operator.all_gradients(ctx, pairs, found[len(bs) :])


def _save(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    _operator.save(ctx, inputs, output)
    ctx.options = ctx.multiply.keywords


grouped_matmul = Operator("grouped_matmul", _operator.launch, _shapes, _save, _backward)

# An operator, since torch.compile cannot interpret the parsing of a recipe.
keep_rest = torch.library.custom_op("kukri::keep_rest", _keep_rest, mutates_args=())
keep_rest.register_fake(_keep_rest)
