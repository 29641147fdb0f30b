"""How a run measures."""

from __future__ import annotations

import dataclasses
from typing import Any

import kukri


@dataclasses.dataclass(frozen=True)
class Settings:
    """The defaults are the benchmark's method. The command's help describes each field."""

    rounds: int = 41
    graph_ms: float = 3.0
    max_calls: int = 256
    compile_modes: tuple[str, ...] = ("default", "max-autotune-no-cudagraphs")
    jobs: int = 16
    tuned: bool = False
    top: int = 0
    configs: tuple[kukri.Config, ...] = ()


def parse_config(text: str) -> kukri.Config:
    """Reads a Config as `kukri explain` prints it: "tile=128x256x64 stages=4 repack=false"."""
    fields: dict[str, Any] = {}
    for word in text.split():
        name, value = word.split("=")
        if name in ("tile", "cluster"):
            fields[name] = tuple(map(int, value.split("x")))
        else:
            fields[name] = int(value) if value.isdigit() else {"true": True, "false": False}.get(value, value)
    return kukri.Config(**fields)


def format_config(config: kukri.Config) -> str:
    """The text that `parse_config` reads."""
    return " ".join(
        f"{name}={'x'.join(map(str, value)) if isinstance(value, tuple) else str(value).lower()}"
        for name, value in vars(config).items()
        if value != getattr(kukri.Config, name)
    )
