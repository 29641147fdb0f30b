"""What a case's measurement gives. Times are microseconds for one call."""

from __future__ import annotations

import dataclasses


@dataclasses.dataclass
class Swept:
    """One Config of a sweep."""

    config: str
    kernel: str
    estimated: float
    measured: float | None = None


@dataclasses.dataclass
class Result:
    family: str
    case: str
    plan: Swept | None = None
    """The planner's choice."""
    peer: str = ""
    """The peer's fastest variant."""
    times: dict[str, float] = dataclasses.field(default_factory=dict)
    """Those of "kukri", "peer", "control", "second peer", "no dependent launch" and "tuned" that ran."""
    sweep: list[Swept] = dataclasses.field(default_factory=list)
    errors: list[str] = dataclasses.field(default_factory=list)

    def ratio(self, peer: str = "peer", ours: str = "kukri") -> float | None:
        """The time of `peer` over that of `ours`, if both ran."""
        return self.times[peer] / self.times[ours] if {peer, ours} <= self.times.keys() else None

    def fastest_swept(self) -> Swept | None:
        return min(
            (one for one in self.sweep if one.measured), key=lambda one: one.measured or 0, default=None
        )

    def regret(self) -> float | None:
        """The time of the planner's choice over the best of all Configs tried, if others were."""
        others = [time for time in (self.times.get("tuned"), *(one.measured for one in self.sweep)) if time]
        if not others or "kukri" not in self.times:
            return None
        return max(1.0, self.times["kukri"] / min(others))
