"""The operator torch.ops.kukri.matmul, whose epilogue is a recipe, and its gradient."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

import kukri
from kukri import _config, _core, _recipe
from kukri.torch._definition import Operator
from kukri.torch._unfused import Unfused, empty_sums, obstacle, sum_dtype

# The fields of a Config that do not carry over to the gradient's products, whose shapes differ.
_FOR_ONE_SHAPE: dict[str, Any] = dict.fromkeys(
    ("tile", "cluster", "stages", "consumers", "schedule", "split_k", "repack")
)


def as_list(results: Any) -> list[Tensor]:
    return list(results) if isinstance(results, tuple) else [results]


def launch(*arguments: Any) -> list[Tensor]:
    return as_list(_core.matmul(*_recipe.to_arguments(*arguments)))


def require_one_place(a: Tensor, others: Sequence[Tensor]) -> None:
    for x in others:
        if x.device != a.device and not (x.ndim == 0 and x.is_cpu):
            raise ValueError(
                f"a is on {a.device} but another argument is on {x.device}. Put them in one place."
            )


def _shapes(
    a: Tensor,
    bs: list[Tensor],
    arrays: list[Tensor],
    recipe: str,
    numbers: list[_recipe.Number],
    out_dtype: torch.dtype | None,
    config: str,
    device: str | None,
) -> list[Tensor]:
    require_one_place(a, [*bs, *arrays])
    products = [empty_sums(a, _recipe.product_shape(a, b), recipe) for b in bs]
    results = Unfused(a, bs[0]).results(recipe, products, arrays, numbers, out_dtype)
    return [a.new_empty(result.shape, dtype=result.dtype) for result in results]


def config_for_gradients(text: str) -> _config.Config | None:
    given = _config.from_text(text)
    return given and dataclasses.replace(given, **_FOR_ONE_SHAPE)


def save(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    a, bs, arrays, ctx.recipe, ctx.numbers, ctx.out_dtype, config, device = inputs
    if what := obstacle(a, bs[0], ctx.recipe, ctx.out_dtype):
        raise ValueError(
            f"an argument requires grad, and {what} has no gradient. "
            "Call Kukri under torch.no_grad(), or apply that step to the result in torch."
        )
    ctx.multiply = functools.partial(kukri.matmul, config=config_for_gradients(config), device=device)
    ctx.b_count = len(bs)
    ctx.save_for_backward(a, *bs, *arrays)
    ctx.set_materialize_grads(False)


@functools.lru_cache(maxsize=1024)
def _is_one_sum(recipe: str) -> bool:
    """Whether the one result is a sum in which each product and array is a term, once."""
    steps, results, _ = _recipe.parse(recipe)
    steps = steps[: max(results) + 1]
    uses = sorted([*results, *(index for step in steps for index in step.inputs)])
    operations = [step.operation for step in steps]
    return (
        len(results) == 1
        and uses == list(range(len(steps)))
        and operations.count("product") == 1
        and set(operations) <= {"product", "array", "number", "add"}
    )


def through_epilogue(
    ctx: Any,
    a: Tensor,
    bs: list[Tensor],
    arrays: list[Tensor],
    gradients: Sequence[Tensor | None],
    unfused: Unfused | None = None,
) -> list[Tensor | None]:
    """The gradient of each product, and then of each array."""
    # A grouped product's arrays have no gradient from rows outside the groups.
    is_direct = unfused is None or not any(x.requires_grad for x in arrays)
    if is_direct and _is_one_sum(ctx.recipe) and len(bs) == 1 and gradients[0] is not None:
        whole = gradients[0]
        return [whole, *(sum_to(whole, x) if x.requires_grad else None for x in arrays)]
    # Computing the products again costs little more than storing them unrounded and reading them back.
    products = [ctx.multiply(a, b, out_dtype=sum_dtype(a)) for b in bs]
    is_higher_order = torch.is_grad_enabled()
    with torch.enable_grad():
        # Views have no other uses, so no path from one input to another is counted twice.
        inputs = [x.view_as(x) for x in (*(product.requires_grad_() for product in products), *arrays)]
        results = (unfused or Unfused(a, bs[0])).results(
            ctx.recipe, inputs[: len(bs)], inputs[len(bs) :], ctx.numbers, ctx.out_dtype
        )
    given = {i: gradient for i, gradient in enumerate(gradients) if gradient is not None}
    used = [i for i in given if results[i].requires_grad]
    found = iter(
        torch.autograd.grad(
            [results[i] for i in used],
            [x for x in inputs if x.requires_grad],
            [given[i] for i in used],
            create_graph=is_higher_order,
            allow_unused=True,
        )
    )
    return [next(found) if x.requires_grad else None for x in inputs]


def like(gradient: Tensor, x: Tensor) -> Tensor:
    """In the type of `x`. A real array's gradient is the real part."""
    if gradient.dtype == x.dtype:
        return gradient
    return (gradient.real if gradient.is_complex() and not x.is_complex() else gradient).to(x.dtype)


def _shaped(gradient: Tensor, x: Tensor) -> Tensor:
    """With the axes of one element that `x` has."""
    return gradient if gradient.ndim == x.ndim else gradient.reshape(x.shape)


def sum_to(gradient: Tensor, x: Tensor) -> Tensor:
    """Sums over the axes along which `x` was broadcast, rounding once."""
    added = gradient.ndim - x.ndim
    axes = [axis for axis in range(gradient.ndim) if axis < added or x.shape[axis - added] == 1]
    if axes:
        gradient = gradient.sum(axes, dtype=torch.promote_types(gradient.dtype, x.dtype))
    return _shaped(like(gradient, x), x).to(x.device)


def _product_like(x: Tensor, left: Tensor, right: Tensor, multiply: Callable[..., Tensor]) -> Tensor:
    """left·right, summed over the batch axes that `x` lacks, and stored by rows or columns as `x` is."""
    if x.stride(-2) == 1 and x.stride(-1) != 1 and x.shape[-1] != 1:
        return _product_like(x.mT, right.mT, left.mT, multiply).mT
    if x.ndim == 2 and left.ndim > 2:
        # A sum over the whole batch is one product with a longer K.
        return multiply(left.mT.flatten(0, -2).mT, right.flatten(0, -2))
    if x.ndim == 2 or x.shape[:-2] == _recipe.product_shape(left, right)[:-2]:
        return multiply(left, right)
    return sum_to(multiply(left, right, out_dtype=sum_dtype(x)), x)


def _through_product(
    a: Tensor, b: Tensor, gradient: Tensor | None, multiply: Callable[..., Tensor]
) -> tuple[Tensor | None, Tensor | None]:
    if gradient is None:
        return None, None
    left, right, gradient = a, b, like(gradient, a)
    if b.ndim == 1:
        right, gradient = b.unsqueeze(-1), gradient.unsqueeze(-1)
    if a.ndim == 1:
        left, gradient = a.unsqueeze(0), gradient.unsqueeze(-2)
    return (
        _shaped(_product_like(left, gradient, right.mH, multiply), a) if a.requires_grad else None,
        _shaped(_product_like(right, left.mH, gradient, multiply), b) if b.requires_grad else None,
    )


def without_autocast(a: Tensor) -> contextlib.AbstractContextManager[Any]:
    device = "cuda" if a.is_cuda else "cpu"
    return (
        torch.autocast(device, enabled=False)
        if torch.is_autocast_enabled(device)
        else contextlib.nullcontext()
    )


def _backward(ctx: Any, gradients: Sequence[Tensor | None]) -> tuple[Any, ...]:
    a, *rest = ctx.saved_tensors
    bs, arrays = rest[: ctx.b_count], rest[ctx.b_count :]
    with without_autocast(a):
        found = through_epilogue(ctx, a, bs, arrays, gradients)
        pairs = [_through_product(a, b, found[i], ctx.multiply) for i, b in enumerate(bs)]
    return all_gradients(ctx, pairs, found[len(bs) :])


def all_gradients(
    ctx: Any, pairs: Sequence[tuple[Tensor | None, Tensor | None]], for_arrays: list[Tensor | None]
) -> tuple[Any, ...]:
    """One for each of `PARAMETERS`, from those of a and of each b in their product."""
    terms = [for_a for for_a, _ in pairs if for_a is not None]
    for_a = functools.reduce(torch.add, terms) if terms else None
    # torch takes an empty list for one of tensors, and wants a list of gradients for it.
    for_numbers: list[None] | None = None if ctx.numbers else []
    return for_a, [for_b for _, for_b in pairs], for_arrays, None, for_numbers, None, None, None


matmul = Operator("matmul", launch, _shapes, save, _backward)
