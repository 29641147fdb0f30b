"""The disk cache of compiled kernels. KUKRI_CACHE_DIR moves it."""

from __future__ import annotations

import builtins
from pathlib import Path
from typing import NamedTuple

from kukri import _core
from kukri._planning import warm

__all__ = ["Entry", "clear", "directory", "list", "warm"]


class Entry(NamedTuple):
    """A compiled kernel."""

    name: str
    target: str
    """Such as "sm_90a" or "emulator:sm90"."""
    bytes: int


def directory() -> Path:
    """Where the cache is. The folder may not exist yet."""
    return _core.cache_directory()


def list() -> builtins.list[Entry]:
    """The cached kernels, most recently used first."""
    return [Entry(*fields) for fields in _core.list_cache()]


def clear() -> int:
    """Removes the cached kernels, and returns how many there were. Those already loaded stay loaded."""
    return _core.clear_cache()
