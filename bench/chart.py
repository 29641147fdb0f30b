"""Draws saved runs: a row for each family, a dot for each case's ratio, and a bar at their geometric mean."""

from __future__ import annotations

import argparse
import collections
import json
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullLocator

from bench.cases import FAMILIES
from bench.results import Result


def draw(records: Sequence[dict[str, Any]], path: Path) -> None:
    """`records` are what `--json` wrote. A case in several counts once, as the last has it."""
    ratios: dict[str, dict[str, float]] = collections.defaultdict(dict)
    for fields in (fields for record in records for fields in record.get("results", [])):
        result = Result(**fields)
        if (ratio := result.ratio()) and not result.errors:
            peer = "eager torch" if result.peer == "eager torch" else FAMILIES[result.family].peer
            ratios[f"{result.family}, against {peer}"][result.case] = ratio
    if not ratios:
        raise ValueError("the runs hold no case that was measured. Give files from `python -m bench --json`.")

    figure = Figure(figsize=(8, 1.2 + 0.4 * len(ratios)), layout="constrained")
    axes = figure.subplots()
    axes.axvline(1, color="grey", linewidth=1)
    labels = []
    for row, (name, cases) in enumerate(ratios.items()):
        mean = statistics.geometric_mean(cases.values())
        axes.scatter(list(cases.values()), [row] * len(cases), alpha=0.5, color="tab:blue", linewidths=0)
        axes.vlines(mean, row - 0.3, row + 0.3, color="black")
        labels.append(f"{name}: {mean:.2f}")
    axes.set_yticks(range(len(labels)), labels)
    axes.invert_yaxis()
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_locator(LogLocator(2, (1, 1.5)))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(FormatStrFormatter("%.3g"))
    axes.set_xlabel("The peer's time over Kukri's. Above 1, Kukri is faster.")
    axes.set_title(
        ", ".join(sorted({record["machine"]["card"] for record in records if "machine" in record}))
    )
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m bench.chart", description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN.json")
    parser.add_argument("--out", type=Path, required=True, help="an .svg or .png file")
    options = parser.parse_args()
    try:
        draw([json.loads(run.read_text()) for run in options.runs], options.out)
    except (OSError, ValueError) as error:
        parser.error(str(error))
