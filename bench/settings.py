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
    """Reads a Config as `kukri explain` prints it: "tile=128x256x64 stages=4 schedule=stream_k"."""
    fields: dict[str, Any] = {}
    for word in text.split():
        name, _, value = word.partition("=")
        if name in ("tile", "cluster"):
            fields[name] = tuple(map(int, value.split("x")))
        else:
            fields[name] = int(value) if value.isdigit() else value or True
    return kukri.Config(**fields)


def format_config(config: kukri.Config) -> str:
    """The text that `parse_config` reads."""
    words = []
    for name, value in dataclasses.asdict(config).items():
        if value is True:
            words.append(name)
        elif value:
            words.append(f"{name}={'x'.join(map(str, value)) if isinstance(value, tuple) else value}")
    return " ".join(words)
