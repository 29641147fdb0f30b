"""A convolution's case, as in shapes.tsv: "fprop n=128 c=64 hw=56 k=64 filter=3 stride=1 groups=1"."""

from __future__ import annotations

import dataclasses
import random

Shape = tuple[int, ...]

DIRECTIONS = ("fprop", "dgrad", "wgrad")

_EXTENT_NAMES = ("w", "hw", "dhw")
_FIRST = "channels-first"


@dataclasses.dataclass(frozen=True)
class Layer:
    """One pass. Every spatial axis has the same extent, and is padded by half the filter."""

    direction: str
    n: int
    c: int
    rank: int
    extent: int
    k: int
    filter: int
    stride: int = 1
    groups: int = 1
    channels_first: bool = False

    @staticmethod
    def parse(text: str) -> Layer:
        direction, *words = text.split()
        fields = {name: int(value) for name, value in (word.split("=") for word in words if word != _FIRST)}
        (name,) = fields.keys() & _EXTENT_NAMES
        extent = fields.pop(name)
        return Layer(
            direction,
            rank=1 + _EXTENT_NAMES.index(name),
            extent=extent,
            channels_first=_FIRST in words,
            **fields,
        )

    @staticmethod
    def any(generator: random.Random) -> Layer:
        """Sizes are log-uniform, and most channel counts are multiples of 8."""
        pick = generator.choice

        def size(least: int, most: int, unit: int = 1) -> int:
            return unit * max(1, round(least * (most / least) ** generator.random() / unit))

        rank, unit = pick((1, 2, 2, 2, 3)), pick((1, 8, 8, 8))
        c, k, groups = size(3, 512, unit), size(8, 512, unit), pick((1, 1, 1, size(8, 256, 8)))
        if groups > 1:
            c = k = groups * pick((1, 1, 4))
        extent = size(*((64, 4096), (7, 112), (6, 32))[rank - 1])
        n = size(1, max(1, min(128, 2**25 // (extent**rank * max(c, k)))))
        taps = pick((1, 3, 3, 5, 7) if rank < 3 else (1, 3, 3))
        return Layer(
            pick(DIRECTIONS), n, c, rank, extent, k, taps, pick((1, 1, 2)), groups, pick((False, True))
        )

    def __str__(self) -> str:
        text = (
            f"{self.direction} n={self.n} c={self.c} {_EXTENT_NAMES[self.rank - 1]}={self.extent} k={self.k} "
            f"filter={self.filter} stride={self.stride} groups={self.groups}"
        )
        return f"{text} {_FIRST}" if self.channels_first else text

    def geometry(self) -> dict[str, int]:
        return {"stride": self.stride, "padding": self.filter // 2, "groups": self.groups}

    def shapes(self) -> tuple[Shape, Shape, Shape]:
        """Those of the pass's two factors, and of its result."""
        outputs = (self.extent + self.filter // 2 * 2 - self.filter) // self.stride + 1
        x = (self.n, self.c, *[self.extent] * self.rank)
        w = (self.k, self.c // self.groups, *[self.filter] * self.rank)
        y = (self.n, self.k, *[outputs] * self.rank)
        return {"fprop": (x, w, y), "dgrad": (y, w, x), "wgrad": (x, y, w)}[self.direction]

    def similar(self, generator: random.Random) -> Layer:
        """Batch, extent and channels move by up to 1.5 times, but for a group's and a stem's inputs."""

        def move(value: int, unit: int = 1) -> int:
            return unit * max(1, round(value / unit * 1.5 ** generator.uniform(-1, 1)))

        moved = dataclasses.replace(self, n=move(self.n), extent=move(self.extent, self.stride))
        if self.groups > 1:
            groups = move(self.groups, 8)
            return dataclasses.replace(
                moved, c=self.c // self.groups * groups, k=self.k // self.groups * groups, groups=groups
            )
        return dataclasses.replace(moved, c=move(self.c, 32) if self.c >= 32 else self.c, k=move(self.k, 32))
