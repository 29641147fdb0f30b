"""One case, from checking its contenders to their times."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import math
from collections.abc import Iterator

import torch

import kukri
from bench import contenders, timing
from bench.cases import FAMILIES
from bench.results import Result, Swept
from bench.settings import Settings, format_config
from bench.timing import Contender, Graph
from bench.workload import Reference, Workload

SHORT_MICROSECONDS = 20
"""Back-to-back calls flatter dependent launch, so cases shorter than this also run without it."""

_ROUGH_MARGIN = 5  # By how much, in microseconds, a lone call may exceed one among many.
_HEAT_ROUNDS = 5  # To choose among a peer's variants.


def swept_configs(workload: Workload, settings: Settings) -> list[kukri.Config]:
    """The Configs that the user gave, and the planner's likeliest, with two launches at most of a kernel."""
    launches: collections.Counter[str] = collections.Counter()
    likeliest = []
    for candidate in kukri.explain(workload.describe(workload.sets[0])).candidates:
        launches[candidate.kernel] += 1
        if launches[candidate.kernel] <= 2:
            likeliest.append(candidate.config)
    return [*settings.configs, *likeliest[: settings.top]]


class Measurement:
    """A contender that fails is recorded in the result and left out."""

    def __init__(self, workload: Workload, settings: Settings) -> None:
        self._workload = workload
        self._settings = settings
        self._first = workload.sets[0]
        self._reference = workload.reference()
        self._graphs: dict[str, Graph] = {}
        self._result = Result(workload.case.family, str(workload.case))

    def run(self) -> Result:
        family = FAMILIES[self._workload.case.family]
        with self._recording_errors("kukri"):
            self._enter_kukri()
        with self._recording_errors(family.peer):
            self._result.peer, contender = self._enter_peer("peer", family.peer)
            self._graphs["control"] = self._capture(contender)
        if family.second_peer and self._settings.compile_modes:
            with self._recording_errors(family.second_peer):
                self._enter_peer("second peer", family.second_peer)
        if self._settings.tuned:
            with self._recording_errors("tuned"):
                self._enter_tuned()
        with self._recording_errors("sweep"):
            self._enter_sweep()

        times = timing.median_microseconds(self._graphs, self._settings.rounds)
        for swept in self._result.sweep:
            swept.measured = times.pop(swept.config)
        if self._result.plan:
            self._result.plan.measured = times.get("kukri")
        if times.get("kukri", 0) >= SHORT_MICROSECONDS:
            times.pop("no dependent launch", None)
        self._result.times = times
        return self._result

    @contextlib.contextmanager
    def _recording_errors(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._result.errors.append(f"{name}: {error}")
            try:
                torch.cuda.synchronize()
            except RuntimeError as fault:  # A kernel has faulted, and nothing more can run.
                raise RuntimeError(self._result.errors[-1]) from fault

    def _capture(self, contender: Contender) -> Graph:
        return Graph(contender, self._workload, self._settings)

    def _check_and_capture(self, contender: Contender, reference: Reference | None = None) -> Graph:
        for out in self._first.out:
            out.fill_(math.nan if out.is_floating_point() or out.is_complex() else -1)
        if results := contender(self._first):
            (reference or self._reference).check(results)
        return self._capture(contender)

    def _plan(self, config: kukri.Config | None) -> Swept:
        plan = kukri.explain(self._workload.describe(self._first, config)).candidates[0]
        return Swept(format_config(plan.config), plan.kernel, 1e6 * plan.seconds)

    def _enter_kukri(self) -> None:
        self._result.plan = self._plan(None)
        contender = contenders.kukri_call(self._workload)
        graph = self._graphs["kukri"] = self._check_and_capture(contender)
        if graph.rough_microseconds < SHORT_MICROSECONDS + _ROUGH_MARGIN:
            self._graphs["no dependent launch"] = self._capture(
                contenders.without_dependent_launch(contender)
            )

    def _enter_peer(self, role: str, peer: str) -> tuple[str, Contender]:
        variants = contenders.variants(peer, self._workload, self._settings)
        plain = peer == "plain product"
        reference = Reference(dataclasses.replace(self._first, operands=()), None) if plain else None
        graphs = {}
        for name, contender in variants.items():
            # Some of cuBLASLt's candidates add their pieces of K in bf16. They are no peers, and no failure.
            with self._recording_errors(name), contextlib.suppress(ArithmeticError):
                graphs[name] = self._check_and_capture(contender, reference)
        if not graphs:
            raise RuntimeError("it has no variant that runs")
        fastest = next(iter(graphs))
        if len(graphs) > 1:
            times = timing.median_microseconds(graphs, min(_HEAT_ROUNDS, self._settings.rounds))
            fastest = min(times, key=times.__getitem__)
        self._graphs[role] = graphs[fastest]
        return fastest, variants[fastest]

    def _enter_tuned(self) -> None:
        winner = kukri.tune(self._workload.describe(self._first), progress=False).candidates[0]
        kukri.clear_tuning()  # Of this run's own store: the other columns are the planner's choices.
        self._graphs["tuned"] = self._check_and_capture(contenders.kukri_call(self._workload, winner.config))

    def _enter_sweep(self) -> None:
        for config in swept_configs(self._workload, self._settings):
            with self._recording_errors(format_config(config)):
                swept = self._plan(config)
                if swept.config not in self._graphs:
                    contender = contenders.kukri_call(self._workload, config)
                    self._graphs[swept.config] = self._check_and_capture(contender)
                    self._result.sweep.append(swept)
