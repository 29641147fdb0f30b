"""Timing by CUDA graphs that take turns, so that all contenders meet the same clocks and temperature."""

from __future__ import annotations

import collections
import itertools
import math
import random
import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol, TypeAlias

import torch

from bench.settings import Settings
from bench.workload import Arrays, Workload

Contender: TypeAlias = Callable[[Arrays], Sequence[torch.Tensor]]
"""Puts one call on the current stream, and gives its results."""

_HEAD_START_CYCLES = 300_000  # Long enough for the host to queue a call while the GPU spins.


def _mark() -> torch.cuda.Event:
    event = torch.cuda.Event(enable_timing=True)
    event.record()
    return event


def rough_microseconds(contender: Contender, arrays: Arrays) -> float:
    """The GPU's time for one warm call, to within a few microseconds."""
    torch.cuda._sleep(_HEAD_START_CYCLES)
    start = _mark()
    contender(arrays)
    end = _mark()
    end.synchronize()
    return 1e3 * float(start.elapsed_time(end))


class Replayable(Protocol):
    calls: int

    def replay(self) -> None:
        """Puts `calls` calls on the current stream."""


class Graph:
    """Calls of a warm contender, in whole turns through the workload's sets."""

    def __init__(self, contender: Contender, workload: Workload, settings: Settings) -> None:
        sets = workload.sets
        self.rough_microseconds = rough_microseconds(contender, sets[0])
        wanted = min(1e3 * settings.graph_ms / self.rough_microseconds, settings.max_calls)
        self.calls = len(sets) * max(1, math.floor(wanted / len(sets) + 0.5))
        # Holding recent results makes a contender that allocates its own rotate them too.
        recent: collections.deque[object] = collections.deque(maxlen=workload.output_sets - 1)
        # torch.cuda.graph() would also synchronise and empty the allocator's cache, each time.
        self._graph = torch.cuda.CUDAGraph()
        self._graph.capture_begin()
        try:
            for arrays in itertools.islice(itertools.cycle(sets), self.calls):
                recent.append(contender(arrays))
        finally:
            self._graph.capture_end()

    def replay(self) -> None:
        self._graph.replay()


def median_microseconds(graphs: Mapping[str, Replayable], rounds: int) -> dict[str, float]:
    """The time of one call in each graph. Each round replays all in a new order, with no pause."""
    generator = random.Random(0)
    order = [name for _ in range(rounds) for name in generator.sample(list(graphs), len(graphs))]
    for graph in graphs.values():
        graph.replay()  # The first launch also uploads the graph.
    marks = [_mark()]
    for name in order:
        graphs[name].replay()
        marks.append(_mark())
    marks[-1].synchronize()
    samples = collections.defaultdict(list)
    for name, (start, end) in zip(order, itertools.pairwise(marks), strict=True):
        samples[name].append(1e3 * start.elapsed_time(end) / graphs[name].calls)
    return {name: statistics.median(samples[name]) for name in graphs}
