"""The examples' bank conflicts, by the emulator and by Nsight Compute: python -m bench.banks"""

from __future__ import annotations

import collections
import csv
import functools
import subprocess
import sys
from collections.abc import Callable

import torch

import kukri
from examples import attention
from examples.tutorial import gemm

_EMULATOR = "emulator:checked"
# These two are counted by instruction. The hardware's counter also has passes lost to other traffic.
_PASSES, _FEWEST = "memory_l1_wavefronts_shared", "memory_l1_wavefronts_shared_ideal"
_COUNTER = "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum"


def _zeros(device: str, dtype: torch.dtype, *shape: int) -> torch.Tensor:
    return torch.zeros(shape, dtype=dtype).to("cuda" if device == "cuda" else "cpu")


def _product(name: str, device: str, **defines: int) -> None:
    step = gemm.STEPS[name]
    a, b, d = _zeros(device, step.dtype, 3, 256, 256)
    step.launch(gemm.kernel_of(name, **defines), a, b, d, device)


def _attention(device: str) -> None:
    q, k, v = _zeros(device, torch.bfloat16, 3, 1, 1, 256, 128)
    attention.attention(q, k, v, device=device)


LAUNCHES: dict[str, Callable[[str], None]] = {
    **{name: functools.partial(_product, name) for name in gemm.STEPS},
    "swizzled_tiles, swizzle off": functools.partial(_product, "swizzled_tiles", SWIZZLE_BITS=0),
    "attention": _attention,
}


def emulated(name: str) -> int:
    kukri.take_bank_conflicts(_EMULATOR)
    LAUNCHES[name](_EMULATOR)
    return sum(line.conflicts for line in kukri.take_bank_conflicts(_EMULATOR))


def _profiled(output: str) -> list[dict[str, float]]:
    """Each launch's metrics, in order."""
    launches: dict[str, dict[str, float]] = collections.defaultdict(dict)
    for row in csv.DictReader(line for line in output.splitlines() if line.startswith('"')):
        launches[row["ID"]][row["Metric Name"]] = float(
            row["Metric Value"].replace(",", "").replace("n/a", "nan")
        )
    return list(launches.values())


def main() -> None:
    if sys.argv[1:] == ["launch"]:
        for launch in LAUNCHES.values():
            launch("cuda")
        torch.cuda.synchronize()
        return
    command = ["ncu", "--csv", "--clock-control", "none", "--print-units", "base"]
    command += ["--metrics", f"{_PASSES},{_FEWEST},{_COUNTER}"]
    command += ["--kernel-name", f"regex:^({'|'.join([*gemm.STEPS, 'attention'])})$"]
    with subprocess.Popen(
        [*command, sys.executable, "-m", "bench.banks", "launch"], stdout=subprocess.PIPE, text=True
    ) as ncu:
        counts = {name: emulated(name) for name in LAUNCHES}
        output = ncu.communicate()[0]
    profiles = _profiled(output)
    if len(profiles) != len(counts) or not all(
        {_PASSES, _FEWEST, _COUNTER} <= one.keys() for one in profiles
    ):
        sys.exit(f"ncu did not measure all {len(counts)} launches:\n{output}")
    print(f"{'kernel':<30}{'emulator':>10}{'ncu, by instruction':>21}{'ncu, counter':>14}")
    for (name, count), metrics in zip(counts.items(), profiles, strict=True):
        print(f"{name:<30}{count:10}{metrics[_PASSES] - metrics[_FEWEST]:21.0f}{metrics[_COUNTER]:14.0f}")


if __name__ == "__main__":
    main()
