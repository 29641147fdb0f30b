"""Compiling ahead, on all cores, so that the timed part of a run finds every kernel in a cache."""

from __future__ import annotations

import concurrent.futures
import contextlib
import multiprocessing
from collections.abc import Sequence

import torch

import kukri
from bench import contenders
from bench.cases import FAMILIES, Case
from bench.measure import swept_configs
from bench.settings import Settings
from bench.workload import Pool, Workload


def compile_kukri(cases: Sequence[Case], settings: Settings) -> int:
    """Returns the number of kernels. What fails here fails again, and is reported, with its case."""
    calls = []
    for case in cases:
        # Quantising needs real arrays.
        pool = Pool("cuda" if FAMILIES[case.family].kind == "narrow" else "meta")
        workload = contenders.make_workload(case, pool, most_sets=1)
        arrays = workload.sets[0]
        if FAMILIES[case.family].peer == "plain product":
            calls.append(kukri.describe(arrays.a, arrays.b))
        with contextlib.suppress(ValueError):
            for config in (None, *swept_configs(workload, settings)):
                with contextlib.suppress(ValueError):
                    call = workload.describe(arrays, config)
                    kukri.explain(call)  # One refusal would stop the whole compile.
                    calls.append(call)
    with contextlib.suppress(RuntimeError):
        return len(set(kukri.compile(calls)))
    return 0


def _run_compiled(case: Case, mode: str) -> None:
    workload = Workload(case, Pool("cuda"), most_sets=1)
    contenders.torch_call(workload, mode)(workload.sets[0])
    torch.cuda.synchronize()


def compile_all(cases: Sequence[Case], settings: Settings) -> int:
    """Fills Kukri's cache from this process, and torch.compile's from others."""
    tasks = [(case, mode) for case in cases for mode in contenders.compile_modes(case, settings)]
    tasks.sort(key=lambda task: task[1] == "default")  # Autotuning takes longest, so it starts first.
    context = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(settings.jobs, context) as executor:
        for task in tasks:
            executor.submit(_run_compiled, *task)
        return compile_kukri(cases, settings)
