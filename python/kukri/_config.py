"""Overrides for the planner."""

from __future__ import annotations

import ast
import dataclasses
import operator
from typing import Any


def with_precision(config: Config | None, precision: str | None) -> Config | None:
    """Where a call's `precision` goes. Anything but a Config is left for the call to refuse."""
    if precision is None or not isinstance(config, Config | None):
        return config
    return dataclasses.replace(config or Config(), precision=precision)


@dataclasses.dataclass(frozen=True)
class Config:
    """Overrides for the planner, which chooses whatever is left as None.

    Attributes:
        tile: (m, n) or (m, n, k): the piece of the result that a block computes at a time, and the
            depth of K in one stage. With at most 8 rows or columns, it may be as thin as (16, 1).
        cluster: (m, n) or (m, n, k): blocks that share their loads along M and N, and that split K.
        stages: Buffers in the load pipeline.
        consumers: "cooperative", "ping_pong" or "warp".
        schedule: "data_parallel", "split_k" or "stream_k".
        split_k: Pieces of K.
        max_sms: Leaves the other SMs free.
        arch: The generation whose mainloop runs: "sm70" to "sm90".
        batch_invariant: A row's bits depend neither on M nor on its position.
        repack: Whether operands are first copied: so that TMA can read them, or split into 16-bit pieces.
        precision: "fma", "tf32" or "fast", as in `matmul`.
    """

    tile: tuple[int, ...] | None = None
    cluster: tuple[int, ...] | None = None
    stages: int | None = None
    consumers: str | None = None
    schedule: str | None = None
    split_k: int | None = None
    max_sms: int | None = None
    arch: str | None = None
    batch_invariant: bool = False
    repack: bool | None = None
    precision: str | None = None

    def __repr__(self) -> str:
        given = (
            f"{field.name}={getattr(self, field.name)!r}"
            for field in dataclasses.fields(self)
            if getattr(self, field.name) != field.default
        )
        return f"Config({', '.join(given)})"


_FIELDS = [field.name for field in dataclasses.fields(Config)]


def _literal(value: Any) -> object:
    """NumPy's integers print as calls."""
    if isinstance(value, (tuple, list)):
        return tuple(_literal(item) for item in value)
    return value if value is None or isinstance(value, (bool, str)) else operator.index(value)


def to_text(config: Config | None) -> str:
    """For a traced graph, which holds text but no objects."""
    if config is None:
        return ""
    if not isinstance(config, Config):
        raise TypeError(f"config is of type {type(config).__name__}, but must be a kukri.Config.")
    return str([_literal(getattr(config, name)) for name in _FIELDS])


def from_text(text: str) -> Config | None:
    return Config(*ast.literal_eval(text)) if text else None
