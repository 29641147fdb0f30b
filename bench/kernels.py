"""The tutorial's kernels and the attention example, each beside its peers."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from bench import contenders, timing
from bench.cases import Case
from bench.report import verdict
from bench.settings import Settings
from bench.timing import Contender
from bench.workload import Arrays, Pool, Reference, Workload
from examples import attention
from examples.tutorial import gemm

_TARGETS = {"persistent": 0.95, "attention": 1.0}
_SLOW_ROUNDS = 5  # For the float kernels, whose calls take up to a tenth of a second.
_ATTENTION_SHAPES = [(4, 16, 4096, 128), (16, 16, 1024, 128), (2, 16, 8000, 128), (4, 32, 4096, 64)]


@dataclasses.dataclass(frozen=True)
class Row:
    case: str
    contender: str
    microseconds: float
    tflops: float
    ratio: float
    """The peer's time over this one's."""


class _Sets(Workload):
    """Arrays other than a product's, for the same rotation."""

    def __init__(self, sets: Sequence[Arrays]) -> None:
        self.sets = list(sets)
        self.output_sets = len(sets)


def _race(
    case: str,
    flops: float,
    workload: Workload,
    entries: Mapping[str, Contender],
    peer: str,
    settings: Settings,
) -> Iterator[Row]:
    """The fastest of the entries whose names start with `peer` stands for them all."""
    graphs = {name: timing.Graph(contender, workload, settings) for name, contender in entries.items()}
    times = timing.median_microseconds(graphs, settings.rounds)
    fastest = min(times.pop(name) for name in entries if name.startswith(peer))
    for name, time in {**times, peer: fastest}.items():
        yield Row(case, name, time, flops / time / 1e6, fastest / time)


def _step(name: str, **defines: int) -> Contender:
    def run(arrays: Arrays) -> Sequence[Tensor]:
        gemm.STEPS[name].launch(gemm.kernel_of(name, **defines), arrays.a, arrays.b.T, arrays.out[0])
        return arrays.out

    return run


def _checked(entries: dict[str, Contender], arrays: Arrays) -> dict[str, Contender]:
    reference = Reference(arrays, None)
    for name, contender in entries.items():
        arrays.out[0].fill_(torch.nan)
        try:
            reference.check(contender(arrays))
        except ArithmeticError as error:
            raise ArithmeticError(f"{name}: {error}") from None
    return entries


def _products(text: str, dtype: torch.dtype, ours: dict[str, Contender], settings: Settings) -> Iterator[Row]:
    case = Case.parse("fp32" if dtype == torch.float32 else "large", text)
    workload = Workload(case, Pool("cuda"), settings.max_calls)
    if dtype == torch.float32:
        settings = dataclasses.replace(settings, rounds=min(settings.rounds, _SLOW_ROUNDS))
    peer = "torch.mm" if dtype == torch.float32 else "cuBLASLt"
    entries = _checked(ours | contenders.variants(peer, workload, settings), workload.sets[0])
    name = f"{text} {str(dtype).removeprefix('torch.')}"
    yield from _race(name, 2 * case.m * case.n * case.k, workload, entries, peer, settings)


def _torch_attention(backend: SDPBackend, causal: bool, arrays: Arrays) -> Sequence[Tensor]:
    q, k, v = arrays.operands
    with sdpa_kernel(backend):
        return [torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=causal)]


def _attention(shape: tuple[int, ...], causal: bool, settings: Settings) -> Iterator[Row]:
    triples = [torch.randn(3, *shape, dtype=torch.bfloat16, device="cuda") for _ in range(2)]
    workload = _Sets([Arrays(q, k, (q, k, v), ()) for q, k, v in triples])
    entries: dict[str, Contender] = {
        "attention": lambda arrays: [attention.attention(arrays.a, arrays.b, arrays.operands[2], causal)],
        "torch flash": functools.partial(_torch_attention, SDPBackend.FLASH_ATTENTION, causal),
        "torch cuDNN": functools.partial(_torch_attention, SDPBackend.CUDNN_ATTENTION, causal),
    }
    ours, flash, _ = (contender(workload.sets[0])[0] for contender in entries.values())
    torch.testing.assert_close(ours, flash, rtol=2**-6, atol=2**-7)
    batch, heads, length, size = shape
    flops = (2 if causal else 4) * batch * heads * length**2 * size
    case = "x".join(map(str, shape)) + " causal" * causal
    yield from _race(case, flops, workload, entries, "torch flash", settings)


def _races(settings: Settings) -> Iterator[Iterator[Row]]:
    def steps(dtype: torch.dtype) -> dict[str, Contender]:
        return {name: _step(name) for name, step in gemm.STEPS.items() if step.dtype == dtype}

    cleared = {"persistent, sums cleared": _step("persistent", CLEAR_SUMS=1)}
    unswizzled = {"swizzled_tiles, swizzle off": _step("swizzled_tiles", SWIZZLE_BITS=0)}
    yield _products("4096x4096x4096", torch.bfloat16, steps(torch.bfloat16) | cleared, settings)
    yield _products(
        "8192x8192x256", torch.bfloat16, {"persistent, short K": _step("persistent")} | cleared, settings
    )
    for shape in _ATTENTION_SHAPES:
        for causal in (False, True):
            yield _attention(shape, causal, settings)
    yield _products("4096x4096x4096", torch.float32, steps(torch.float32) | unswizzled, settings)


def report(settings: Settings, record: dict[str, Any]) -> bool:
    """Prints a row for each contender, adds it to `record`, and returns whether all results were right."""
    torch.cuda.set_stream(torch.cuda.Stream())  # The default stream cannot be captured.
    print(f"card: {torch.cuda.get_device_name()}")
    print(f"{'case':<26}{'contender':<30}{'µs':>10}{'TFLOP/s':>9}  ratio")
    sound = True
    for race in _races(settings):
        try:
            for row in race:
                ratio = verdict(row.ratio, _TARGETS.get(row.contender))
                print(
                    f"{row.case:<26}{row.contender:<30}{row.microseconds:10.1f}{row.tflops:9.1f}  {ratio}",
                    flush=True,
                )
                record.setdefault("kernels", []).append(row)
        except (ArithmeticError, AssertionError) as error:
            print(f"  FAILED {error}", flush=True)
            sound = False
    return sound
