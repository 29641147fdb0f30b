"""Seeing, tuning and preparing what a call will run. None of these reads or writes an array's elements."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Callable, Iterable
from typing import Any

from kukri import _core
from kukri._arrays import Array
from kukri._config import Config
from kukri._matmul import describe


@dataclasses.dataclass(frozen=True)
class Candidate:
    """One way to run a call."""

    config: Config
    """Complete: a call with it runs this candidate."""
    kernel: str
    seconds: float
    """Estimated by `explain`, measured by `tune`."""


@dataclasses.dataclass(frozen=True)
class Explanation:
    """A call's plan. Print it to see the reasons."""

    candidates: list[Candidate]
    """The plan, then the runners-up."""
    device: str
    tuned: bool
    """The plan is one that `tune` stored."""
    limit_seconds: float
    """No kernel on this device can be faster."""
    workspace_bytes: int
    text: str

    def __repr__(self) -> str:
        return self.text


@dataclasses.dataclass(frozen=True)
class Tuning:
    """What `tune` measured."""

    candidates: list[Candidate]
    """Fastest first."""
    default_seconds: float
    """The time of the planner's own choice."""


def _call_of(a: Array, b: Array, options: dict[str, Any]) -> _core.Call:
    if not isinstance(a, _core.Call):
        return describe(a, b, **options)
    if b is not None or options:
        raise TypeError("a is a whole call, so takes no further arguments. Give them when describing it.")
    return a


def explain(a: Array | _core.Call, b: Array | tuple[Array, Array] = None, **options: Any) -> Explanation:
    """What `matmul` would run for these arguments, and why. Without a GPU, it plans for an H100.

    Like `tune` and `warm`, it also takes a whole call, from `describe` or `describe_conv`.
    """
    candidates, *rest = _core.explain(_call_of(a, b, options))
    return Explanation([Candidate(*fields) for fields in candidates], *rest)


def _draw_progress(done: int, total: int) -> None:
    width = 30
    bar = "#" * (width * done // max(total, 1))
    end = "\n" if done == total else ""
    print(f"\rtuning [{bar:<{width}}] {done}/{total}", end=end, file=sys.stderr, flush=True)


def tune(
    a: Array | _core.Call,
    b: Array | tuple[Array, Array] = None,
    *,
    count: int = 32,
    progress: bool | Callable[[int, int], object] = True,
    **options: Any,
) -> Tuning:
    """Times the `count` likeliest candidates on a GPU, and stores the winner.

    Later calls of `matmul` with such arguments and no `config` use it, in any process. `progress` says
    whether to draw a bar on stderr, or is a function of the steps done and their total.
    """
    if not callable(progress):
        progress = _draw_progress if progress else lambda done, total: None
    candidates, default_seconds = _core.tune(_call_of(a, b, options), progress, count)
    return Tuning([Candidate(*fields) for fields in candidates], default_seconds)


def clear_tuning() -> int:
    """Forgets every winner that `tune` stored. Returns how many there were."""
    return _core.clear_tuning()


def warm(a: Array | _core.Call, b: Array | tuple[Array, Array] = None, **options: Any) -> list[str]:
    """Compiles and loads the kernels that `matmul` needs for any M from 1 to a's. Returns their names."""
    return _core.warm(_call_of(a, b, options))


def compile(calls: Iterable[_core.Call]) -> list[str]:
    """Compiles the kernels of calls from `describe` into the disk cache, on all cores. Needs no GPU.

    Returns the kernels' names.
    """
    return _core.compile(list(calls))
