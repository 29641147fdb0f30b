"""What a user waits for, other than kernels: compiling, loading, the host's part of a call."""

from __future__ import annotations

import concurrent.futures
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch

import kukri

_USER_FILE = """#include <kukri/kukri.hpp>
void multiply(const kukri::half* a, const kukri::half* b, float* d) {
  kukri::gemm({a, {512, 64}}, {b, {64, 256}}, {d, {512, 256}});
}
"""


class Figure(NamedTuple):
    name: str
    value: float
    target: float | None  # The most that it may be.


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _random(*shape: int, device: str = "cuda") -> torch.Tensor:
    return torch.randn(shape, dtype=torch.bfloat16, device=device)


def _call_seconds(a: torch.Tensor, b: torch.Tensor, **options: Any) -> float:
    torch.cuda.synchronize()
    return _seconds(lambda: kukri.matmul(a, b, **options)) + _seconds(torch.cuda.synchronize)


def _host_microseconds(*calls: Callable[[], object]) -> list[float]:
    """The calls take turns, in bursts too short to fill the stream's queue."""
    burst = 200

    def time_burst(call: Callable[[], object]) -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(burst):
            call()
        return 1e6 * (time.perf_counter() - start) / burst

    rounds = [[time_burst(call) for call in calls] for _ in range(21)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def _host_microseconds_in_cpp() -> float:
    command = [sys.executable, "-m", "kukri", "gemm", "--m", "128", "--n", "128", "--k", "128"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    return next(float(line.split()[1]) for line in lines if line.startswith("host"))


def _import_seconds() -> float:
    script = "import time; start = time.perf_counter(); import kukri; print(time.perf_counter() - start)"
    return min(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(3))


def _with_cold_cache() -> list[Figure]:
    a, b, bias = _random(4096, 4096), _random(4096, 4096), _random(4096)
    first = _call_seconds(a, b)
    fused = _call_seconds(a, b, epilogue=lambda acc: kukri.gelu(acc + bias) + a)
    x, row = _random(128, 128), _random(128)
    peer, plain, traced = _host_microseconds(
        lambda: torch.mm(x, x),
        lambda: kukri.matmul(x, x),
        lambda: kukri.matmul(x, x, epilogue=lambda acc: kukri.gelu(acc + row) + x),
    )
    return [
        Figure("first call, cold cache (s)", first, 2),
        Figure("first call of a new epilogue (s)", fused, 2.5),
        Figure("host time of torch.mm (µs)", peer, None),
        Figure("host time of a call (µs)", plain, peer),
        Figure("host time that a lambda adds (µs)", traced - plain, 15),
        Figure("host time of a call from C++ (µs)", _host_microseconds_in_cpp(), 4),
    ]


def _with_warm_cache() -> list[Figure]:
    a, b = _random(4096, 4096), _random(4096, 4096)
    out = torch.empty_like(a)
    torch.cuda.synchronize()
    free = torch.cuda.mem_get_info()[0]
    torch.cuda.reset_peak_memory_stats()
    first = _call_seconds(a, b, out=out)
    workspace = torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()
    return [
        Figure("first call, warm cache (ms)", 1e3 * first, 20),
        Figure("workspace of 4096³ (MiB)", workspace / 2**20, 0),
        Figure(
            "all device memory that it took, code included (MiB)",
            (free - torch.cuda.mem_get_info()[0]) / 2**20,
            None,
        ),
    ]


def _on_the_host() -> list[Figure]:
    x = _random(512, 512, device="cpu")
    emulated = min(_seconds(lambda: kukri.matmul(x, x, device="emulator")) for _ in range(3))
    include = Path(__file__).parents[1] / "include"
    command = [os.environ.get("CXX", "c++"), "-std=c++20", "-O2", f"-I{include}", "-xc++", "-c", "-"]
    with tempfile.TemporaryDirectory() as folder:
        compiled = _seconds(
            lambda: subprocess.run(command, input=_USER_FILE, text=True, check=True, cwd=folder)
        )
    return [
        Figure("import kukri (s)", _import_seconds(), 0.2),
        Figure("emulator, 512³, once compiled (s)", emulated, 0.5),
        Figure("compiling a file that calls kukri::gemm (s)", compiled, 2),
    ]


def _with_cache(folder: str, part: Callable[[], list[Figure]]) -> list[Figure]:
    os.environ["KUKRI_CACHE_DIR"] = folder
    return part()


def measure() -> Iterator[Figure]:
    """The figures that this machine can give. First calls are each made by a new process."""
    if torch.cuda.is_available():
        with tempfile.TemporaryDirectory() as cache:
            for part in (_with_cold_cache, _with_warm_cache):
                with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
                    yield from child.submit(_with_cache, cache, part).result()
    yield from _on_the_host()
