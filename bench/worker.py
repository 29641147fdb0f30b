"""The process that uses the GPU."""

from __future__ import annotations

import time
from collections.abc import Sequence
from multiprocessing.connection import Connection

import torch

from bench import prepare
from bench.cases import Case
from bench.contenders import make_workload
from bench.measure import Measurement
from bench.settings import Settings
from bench.workload import Pool


def describe_machine() -> dict[str, object]:
    card = torch.cuda.get_device_properties()
    return {"card": card.name, "sms": card.multi_processor_count, "torch": str(torch.__version__)}


def measure_cases(pipe: Connection, cases: Sequence[Case], settings: Settings, compiled: bool) -> None:
    """Sends a description of the machine when it is ready, and then each case's Result.

    An error that leaves a case with no Result is sent as text, and ends the process.
    """
    try:
        machine = describe_machine()
        if not compiled:
            start = time.monotonic()
            machine["kernels"] = prepare.compile_all(cases, settings)
            machine["compile_seconds"] = round(time.monotonic() - start, 1)
        torch.cuda.set_stream(torch.cuda.Stream())  # The default stream cannot be captured.
        pool = Pool("cuda")
        pipe.send(machine)
        for case in cases:
            pipe.send(Measurement(make_workload(case, pool, settings.max_calls), settings).run())
            # Nothing else frees the pools of finished graphs, but allocating again takes time.
            if torch.cuda.memory_reserved() > torch.cuda.get_device_properties().total_memory / 4:
                torch.cuda.empty_cache()
    except Exception as error:
        pipe.send(f"{type(error).__name__}: {error}")
