"""The operator torch.ops.kukri.matmul_list, for independent products. torch computes what follows them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

import kukri
from kukri import _config, _core, _recipe
from kukri._arrays import dtype_name
from kukri.torch import _call, _operator
from kukri.torch._unfused import Unfused, obstacle, sum_dtype, to_dtype


def _launch(
    a: list[Tensor], b: list[Tensor], out_dtype: torch.dtype, config: str, device: str | None
) -> list[Tensor]:
    return _core.matmul_list(a, b, None, out_dtype, None, 1, None, None, _config.from_text(config), device)


def _shapes(a: list[Tensor], b: list[Tensor], out_dtype: torch.dtype, *_: object) -> list[Tensor]:
    return [x.new_empty(_recipe.product_shape(x, y), dtype=out_dtype) for x, y in zip(a, b, strict=True)]


def _save(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    a, b, out_dtype, config, device = inputs
    if what := obstacle(a[0], b[0], _recipe.PLAIN, out_dtype):
        raise ValueError(
            f"an argument requires grad, and {what} has no gradient. Call Kukri under torch.no_grad()."
        )
    ctx.options = {"config": _operator.config_for_gradients(config), "device": device}
    ctx.save_for_backward(*a, *b)


def _backward(ctx: Any, gradients: Sequence[Tensor]) -> tuple[Any, ...]:
    a, b = ctx.saved_tensors[: len(gradients)], ctx.saved_tensors[len(gradients) :]
    incoming = [_operator.like(gradient, a[0]) for gradient in gradients]

    def products(inputs: Sequence[Tensor], left: list[Tensor], right: list[Tensor]) -> Any:
        if not any(x.requires_grad for x in inputs):
            return [None] * len(inputs)
        return kukri.grouped_matmul(left, right, **ctx.options)

    with torch.autocast("cuda" if a[0].is_cuda else "cpu", enabled=False):
        for_a = products(a, incoming, [x.mH.resolve_conj() for x in b])
        return for_a, products(b, [x.mH.resolve_conj() for x in a], incoming), None, None, None


_operation = torch.library.custom_op("kukri::matmul_list", _launch, mutates_args=())
_operation.register_fake(_shapes)
_operation.register_autograd(_backward, setup_context=_save)


def _finish(
    a: Tensor,
    sums: Tensor,
    arrays: list[Tensor],
    recipe: str,
    numbers: list[_recipe.Number],
    out_dtype: torch.dtype | None,
) -> Tensor:
    steps, results, _ = _recipe.parse(recipe)
    if len(results) > 1 or any(step.operation in ("function", "reduce", "quantize_groups") for step in steps):
        raise ValueError(
            "under torch's tracing, a list's epilogue has one result, of built-in elementwise functions."
        )
    return Unfused(a, sums).results(recipe, [sums], arrays, numbers, out_dtype)[0]


# As a composite operator, it is differentiated and compiled like the torch code that it is.
torch.library.define(
    "kukri::finish",
    "(Tensor a, Tensor sums, Tensor[] arrays, str recipe, Scalar[] numbers, ScalarType? out_dtype) -> Tensor",
)
torch.library.impl("kukri::finish", "CompositeImplicitAutograd", _finish)


def matmul_list(
    a: list[Tensor],
    b: list[Tensor],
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
) -> list[Tensor]:
    """Takes the bindings' arguments. torch.compile interprets it."""
    _call.require_tensors([*a, *b, *(out or [])], "an item of a list")
    a, b = [_call.autocast(x) for x in a], [_call.autocast(x) for x in b]
    dtype = (
        out[0].dtype if out else None if out_dtype is None else to_dtype(dtype_name(out_dtype), "out_dtype")
    )
    scales = [scale for scale in (scale_a, scale_b) if scale is not None]
    options = (_config.to_text(config), device and str(device))
    is_plain = (
        c is None
        and beta is None
        and epilogue is None
        and not scales
        and isinstance(alpha, int)
        and alpha == 1
    )
    if is_plain and a[0].itemsize > 1:
        results: list[Tensor] = _operation(a, b, dtype or a[0].dtype, *options)
    else:
        is_exact = a[0].dtype in (torch.int8, torch.uint8)
        results = []
        for i, sums in enumerate(_operation(a, b, torch.int32 if is_exact else sum_dtype(a[0]), *options)):
            for scale in scales:
                sums = sums.to(sum_dtype(a[0])) * scale
            recipe = _recipe.Recipe(_recipe.record(a[i], [b[i]], c and c[i], alpha, beta, epilogue))
            arrays = [torch.as_tensor(x) for x in recipe.arrays]
            results.append(torch.ops.kukri.finish(a[i], sums, arrays, recipe.text, recipe.numbers, dtype))
    return results if out is None else _call.copy_out(results, out)
