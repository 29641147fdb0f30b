"""Runs cases in a child process. A kernel that faults or hangs ruins that process, and only its own case."""

from __future__ import annotations

import multiprocessing
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection
from typing import Any

from bench.cases import Case
from bench.results import Result
from bench.settings import Settings


def _work(*arguments: Any) -> None:
    from bench import worker  # Only the child spends seconds importing torch.

    worker.measure_cases(*arguments)


def _receive(pipe: Connection, timeout: float | None) -> Any:
    """The child's next message. Raises ChildProcessError if that is an error, or does not come."""
    if not pipe.poll(timeout):
        raise ChildProcessError(f"no result in {timeout} s")
    try:
        message = pipe.recv()
    except EOFError:
        raise ChildProcessError("the process died") from None
    if isinstance(message, str):
        raise ChildProcessError(message)
    return message


def run(
    cases: Sequence[Case], settings: Settings, timeout: float, restarts: int
) -> Iterator[dict[str, object] | Result]:
    """Yields a description of the machine, and then each case's Result."""
    context = multiprocessing.get_context("spawn")
    waiting = list(cases)
    for attempt in range(restarts + 1):
        if not waiting:
            break
        pipe, childs_end = context.Pipe(duplex=False)
        child = context.Process(target=_work, args=(childs_end, waiting, settings, attempt > 0))
        child.start()
        childs_end.close()
        try:
            machine = _receive(pipe, None)
            if attempt == 0:
                yield machine
            try:
                while waiting:
                    yield _receive(pipe, timeout)
                    del waiting[0]
            except ChildProcessError as error:
                case = waiting.pop(0)
                yield Result(case.family, str(case), errors=[str(error)])
        finally:
            child.kill()
            child.join()
    for case in waiting:
        yield Result(case.family, str(case), errors=[f"not run, after {restarts + 1} crashes"])
