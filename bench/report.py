"""Results as text."""

from __future__ import annotations

import re
import statistics
from collections.abc import Iterable, Sequence

from bench.cases import FAMILIES, MOST_REGRET
from bench.results import Result

HEADING = f"{'case':<42}{'kukri µs':>9}{'peer µs':>9}{'ratio':>7}{'control':>8}  plan"

_LONGEST_ERROR = 300


def _number(value: float | None, width: int, decimals: int) -> str:
    return f"{'-':>{width}}" if value is None else f"{value:{width}.{decimals}f}"


def _brief(config: str) -> str:
    """The values of a Config, without their names."""
    return re.sub(r"(tile|cluster|consumers|schedule|stages)=| split_k=1\b| arch=\w+", "", config)


def row(result: Result) -> str:
    """One line for a case, and one for each of its errors."""
    line = (
        f"{result.case:<42}"
        f"{_number(result.times.get('kukri'), 9, 1)}{_number(result.times.get('peer'), 9, 1)}"
        f"{_number(result.ratio(), 7, 3)}{_number(result.ratio('control', 'peer'), 8, 3)}"
        f"  {_brief(result.plan.config) if result.plan else ''}"
    )
    others = {
        "no dependent launch": result.ratio(ours="no dependent launch"),
        "tuned": result.ratio(ours="tuned"),
        FAMILIES[result.family].second_peer: result.ratio("second peer"),
        "regret": result.regret(),
    }
    line += "".join(f" | {name} {ratio:.2f}" for name, ratio in others.items() if ratio)
    if result.peer == "eager torch":
        line += " | peer is eager torch"
    if best := result.fastest_swept():
        line += f" | best {best.measured:.1f} µs: {_brief(best.config)}"
    errors = (f"  FAILED {' '.join(error.split())[:_LONGEST_ERROR]}" for error in result.errors)
    return "\n".join([line, *errors])


def verdict(value: float, target: float | None, most: bool = False) -> str:
    """A figure beside its target, which is a least value unless `most`."""
    if target is None:
        return f"{value:.3f}"
    met = value <= target if most else value >= target
    return f"{value:.3f} (target {target:.3g}: {'met' if met else 'MISSED'})"


def _present(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None]


def summary(name: str, results: Sequence[Result]) -> str:
    """A family's figures beside their targets."""
    family = FAMILIES[name]
    ratios = _present(result.ratio() for result in results)
    peer = "eager torch" if any(result.peer == "eager torch" for result in results) else family.peer
    parts = [f"== {name} against {peer}: {len(ratios)} of {len(results)} cases"]
    if ratios:
        parts.append(f"geomean {verdict(statistics.geometric_mean(ratios), family.geomean)}")
        parts.append(f"worst {verdict(min(ratios), family.worst)}")
    if below := sum(ratio < family.worst for ratio in ratios):
        parts.append(f"{below} below it")
    if second := _present(result.ratio("second peer") for result in results):
        parts.append(f"worst against {family.second_peer} {verdict(min(second), 1)}")
    if tuned := _present(result.ratio(ours="tuned") for result in results):
        parts.append(f"tuned geomean {statistics.geometric_mean(tuned):.3f}")
    if regrets := _present(result.regret() for result in results):
        parts.append(f"regret {verdict(statistics.geometric_mean(regrets), MOST_REGRET, most=True)}")
    return ", ".join(parts)
