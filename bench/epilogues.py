"""The cases' epilogues, each written once for Kukri and once for torch."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

import kukri


@dataclasses.dataclass(frozen=True)
class Epilogue:
    """Both forms take the product and then the operands, and give a tuple."""

    in_kukri: Callable[..., tuple[kukri.Expr, ...]]
    in_torch: Callable[..., tuple[Tensor, ...]]
    operands: tuple[str, ...] = ()  # "bias" (N) or "residual" (M×N)
    halves_b: bool = False  # Kukri takes B's halves as two operands, and so its form takes two products.
    ranks: Callable[..., Tensor] | None = None  # The values among which an index result chooses.


def _block_in_kukri(acc: kukri.Expr, bias: Tensor, residual: Tensor) -> tuple[kukri.Expr, ...]:
    y = kukri.gelu(acc + bias) + residual
    return y, kukri.sum(y, axis=0)


def _sum_type(x: Tensor) -> torch.dtype:
    return torch.promote_types(x.dtype, torch.float32)


def _block_in_torch(acc: Tensor, bias: Tensor, residual: Tensor) -> tuple[Tensor, ...]:
    y = functional.gelu(acc + bias) + residual
    return y, y.sum(0, dtype=_sum_type(y))


def _swiglu_in_torch(acc: Tensor) -> tuple[Tensor, ...]:
    gate, up = acc.chunk(2, dim=-1)
    return (functional.silu(gate) * up,)


def _distance(acc: Any, bias: Tensor) -> Any:
    return bias - 2 * acc


EPILOGUES: dict[str | None, Epilogue] = {
    None: Epilogue(lambda acc: (acc,), lambda acc: (acc,)),
    "bias-relu": Epilogue(
        lambda acc, bias: (kukri.relu(acc + bias),),
        lambda acc, bias: (functional.relu(acc + bias),),
        operands=("bias",),
    ),
    "bias-gelu": Epilogue(
        lambda acc, bias: (kukri.gelu(acc + bias),),
        lambda acc, bias: (functional.gelu(acc + bias),),
        operands=("bias",),
    ),
    "bias-gelu-residual-colsum": Epilogue(_block_in_kukri, _block_in_torch, operands=("bias", "residual")),
    "swiglu": Epilogue(lambda gate, up: (kukri.silu(gate) * up,), _swiglu_in_torch, halves_b=True),
    "logsumexp": Epilogue(
        lambda acc: (kukri.logsumexp(acc, axis=1),), lambda acc: (acc.to(_sum_type(acc)).logsumexp(1),)
    ),
    "argmin": Epilogue(
        lambda acc, bias: (kukri.argmin(_distance(acc, bias), axis=1),),
        lambda acc, bias: (_distance(acc, bias).argmin(1),),
        operands=("bias",),
        ranks=_distance,
    ),
}
