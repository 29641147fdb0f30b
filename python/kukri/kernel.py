"""Kernels of your own, written with Kukri's toolkit, on a GPU or on the emulator.

scale = kukri.Kernel(source, "scale")
scale.launch(x, len(x), 0.5, grid=blocks, threads=256)
"""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from kukri import _core
from kukri._arrays import Array


@dataclasses.dataclass(frozen=True)
class TensorMap:
    """The argument for an `arch::TensorMap`. A `TmaTensor` needs none: it takes the array itself."""

    array: Array
    box: Sequence[int]
    """One extent for each of the array's axes, in the same order."""
    swizzle_bytes: int = 0


class Kernel:
    """The `extern "C"` kernel `name` in `source`, compiled on first use for each device.

    The source includes only Kukri's device headers. It sees `defines` as macros, and errors call it `file`.
    """

    def __init__(
        self, source: str, name: str, defines: Mapping[str, int] | None = None, file: str = "kernel.cu"
    ) -> None:
        self._kernel = _core.Kernel(source, name, dict(defines or {}), file)

    @staticmethod
    def from_file(
        path: str | os.PathLike[str], name: str, defines: Mapping[str, int] | None = None
    ) -> Kernel:
        return Kernel(Path(path).read_text(encoding="utf-8"), name, defines, Path(path).name)

    def launch(
        self,
        *arguments: Array | float | TensorMap | bytes,
        grid: int | Sequence[int],
        threads: int,
        cluster: int = 1,
        shared_bytes: int = 0,
        dependent: bool = False,
        device: object = None,
    ) -> None:
        """Runs `grid` blocks of `threads` threads. Each argument is checked against its parameter's type.

        An array serves a pointer, GlobalMatrix, GlobalTensor or TmaTensor, and `bytes` any other struct.
        Device arrays run on the framework's current stream. Host arrays are staged, and the call returns
        with the results ready. A `dependent` kernel may start early, and must call
        `arch::wait_for_previous_kernel`.
        """
        blocks = list(grid) if isinstance(grid, Sequence) else [grid]
        if not 1 <= len(blocks) <= 3:
            raise ValueError(f"grid = {grid} has {len(blocks)} axes, but must have 1 to 3.")
        blocks += [1] * (3 - len(blocks))
        name = "" if device is None else str(device)
        self._kernel.launch(list(arguments), blocks, threads, cluster, shared_bytes, dependent, name)

    def compile(self, arch: int = 90) -> str:
        """Compiles for this GPU generation, without a GPU. Returns ptxas's log: registers and spills."""
        return self._kernel.compile(arch)


class BankConflicts(NamedTuple):
    line: str
    """`file:line`, then the lines that it was inlined into."""
    requests: int
    conflicts: int
    """Passes beyond the fewest that the requests could take."""


def take_bank_conflicts(device: str = "emulator:checked") -> list[BankConflicts]:
    """What the launches on a checked emulator have counted since the last call, the worst line first."""
    return [BankConflicts(*line) for line in _core.take_bank_conflicts(device)]
