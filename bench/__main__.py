"""Times Kukri beside its peers, and prints the ratios of their time over Kukri's beside the targets."""

from __future__ import annotations

import argparse
import collections
import dataclasses
import importlib
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import kukri
from bench import cases, report, supervisor
from bench.cases import FAMILIES, Case
from bench.results import Result
from bench.settings import Settings, parse_config

_DEFAULTS = Settings()
_COMPILE_MODES = {"off": (), "default": _DEFAULTS.compile_modes[:1], "both": _DEFAULTS.compile_modes}


def _positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    names = [*FAMILIES, "kernels", "models", "latency", "packing"]
    parser.add_argument("families", nargs="+", choices=names, metavar="FAMILY", help=", ".join(names))

    add = parser.add_argument_group("cases").add_argument
    add("--random", type=_positive, metavar="N", help="N random shapes of each family, in place of its own")
    add("--seed", type=int, default=0, help="for --random")
    add("--case", action="append", metavar="TEXT", help="in place of a family's own: '64x32x16 b=n-major'")
    add("--match", default="", metavar="TEXT", help="only cases that contain this")

    add = parser.add_argument_group("contenders").add_argument
    add("--tuned", action="store_true", help="add the winner of kukri.tune")
    add("--top", type=_positive, default=0, metavar="N", help="add N of the planner's likeliest candidates")
    add("--config", type=parse_config, action="append", default=[], help="add 'tile=128x256 stages=4'")
    add("--compile", choices=_COMPILE_MODES, default="both", help="torch.compile's modes; off is eager torch")
    add("--jobs", type=_positive, default=os.cpu_count(), help="processes that run torch.compile ahead")

    add = parser.add_argument_group("timing").add_argument
    add("--rounds", type=_positive, default=_DEFAULTS.rounds, help="replays of each graph (%(default)s)")
    add("--graph-ms", type=float, default=_DEFAULTS.graph_ms, help="length of a graph (%(default)s)")
    add("--max-calls", type=_positive, default=_DEFAULTS.max_calls, help="calls in a graph (%(default)s)")
    add("--timeout", type=float, default=120, help="seconds after which a case has hung (%(default)s)")
    add("--restarts", type=int, default=3, help="crashes and hangs to carry on from (%(default)s)")

    add = parser.add_argument_group("output").add_argument
    add("--json", type=Path, metavar="FILE", help="write every figure here, after each case")
    add("--below", type=float, metavar="RATIO", help="print only the cases that fail or fall below this")
    return parser


def _select(family: str, options: argparse.Namespace) -> list[Case]:
    if options.case:
        return [Case.parse(family, text) for text in options.case]
    chosen = cases.drawn(family, options.random, options.seed) if options.random else cases.listed(family)
    return [case for case in chosen if options.match in str(case)]


def _save(record: dict[str, Any], path: Path | None) -> None:
    if path:
        path.write_text(json.dumps(record, default=dataclasses.asdict))


def _show_progress(done: int, total: int) -> None:
    """On a terminal, a last line that the next one replaces. At the total, it is only erased."""
    if sys.stderr.isatty():
        text = f"measuring case {done + 1} of {total}" if done < total else ""
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)


def _settings(options: argparse.Namespace) -> Settings:
    return Settings(
        rounds=options.rounds,
        graph_ms=options.graph_ms,
        max_calls=options.max_calls,
        compile_modes=_COMPILE_MODES[options.compile],
        jobs=options.jobs,
        tuned=options.tuned,
        top=options.top,
        configs=tuple(options.config),
    )


def _compare(chosen: list[Case], options: argparse.Namespace, record: dict[str, Any]) -> bool:
    """Returns whether every contender ran and was right."""
    results: list[Result] = record.setdefault("results", [])
    sizes = collections.Counter(case.family for case in chosen)
    for message in supervisor.run(chosen, _settings(options), options.timeout, options.restarts):
        if not isinstance(message, Result):
            record["machine"] = message
            print(", ".join(f"{name}: {value}" for name, value in message.items()))
            print(report.HEADING, flush=True)
            _show_progress(0, len(chosen))
            continue
        results.append(message)
        _show_progress(len(chosen), len(chosen))
        if options.below is None or message.errors or (message.ratio() or 0) < options.below:
            print(report.row(message), flush=True)
        family = [result for result in results if result.family == message.family]
        if len(family) == sizes[message.family]:
            print(report.summary(message.family, family), flush=True)
        _save(record, options.json)
        _show_progress(len(results), len(chosen))
    return not any(result.errors for result in results)


def _latency(options: argparse.Namespace, record: dict[str, Any]) -> None:
    from bench import latency  # It imports torch, which takes seconds.

    for figure in latency.measure():
        print(f"{figure.name:<54}{report.verdict(figure.value, figure.target, most=True)}", flush=True)
        record.setdefault("latency", {})[figure.name] = figure.value
        _save(record, options.json)


def _packing(record: dict[str, Any]) -> None:
    from bench import narrow

    for name, value, target in narrow.packing_figures():
        print(f"{name:<54}{report.verdict(value, target, most=True)}", flush=True)
        record.setdefault("packing", {})[name] = value


def main() -> int:
    options = _parser().parse_args()
    families = dict.fromkeys(name for name in options.families if name in FAMILIES)
    chosen = [case for family in families for case in _select(family, options)]
    if families and not chosen:
        sys.exit(f"No case contains {options.match!r}.")
    record: dict[str, Any] = {"kukri": kukri.__version__, "settings": _settings(options)}
    # Each process would otherwise start a compiler's worker for every core.
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    with tempfile.TemporaryDirectory() as tuning:
        os.environ["KUKRI_TUNING_DIR"] = tuning  # The user's stored winners are neither used nor changed.
        try:
            sound = _compare(chosen, options, record) if chosen else True
        except ChildProcessError as error:
            sys.exit(f"The benchmark needs a GPU and torch for CUDA, and could not start. {error}")
        if "latency" in options.families:
            _latency(options, record)
        if "packing" in options.families:
            _packing(record)
            _save(record, options.json)
        for name in sorted({"kernels", "models"} & set(options.families)):
            sound &= importlib.import_module(f"bench.{name}").report(_settings(options), record)
            _save(record, options.json)
    return 0 if sound else 1


if __name__ == "__main__":
    sys.exit(main())
