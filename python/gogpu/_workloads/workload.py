"""A workload, its targets, and what running it gives."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from gogpu._interop import is_tensor
from gogpu._lab.accuracy import accuracy
from gogpu._lab.bench import Timing
from gogpu._workloads.context import Context

# Our time over the peer's, the peer's over ours, our own rate in bytes or in requests, or our own time.
Measure = Literal["time", "speed", "gb_per_s", "per_s", "ms"]


class WrongResult(Exception):
    """A result differs from its reference, so its time would mean nothing."""


def require_right(actual: Any, expected: Any, *, rtol: float = 0, atol: float = 0) -> None:
    """Judges every element."""
    # accuracy() works on the host, and takes about a second for a large result. torch applies the same rule in place.
    comparable = is_tensor(actual) and is_tensor(expected) and actual.shape == expected.shape
    if comparable and actual.to(expected.dtype).allclose(expected, rtol, atol):
        return
    found = accuracy(actual, expected, rtol=rtol, atol=atol)
    if not found.ok:
        raise WrongResult(found.problem)


@dataclass(frozen=True)
class Times:
    """Medians from one interleaved run."""

    ours_ms: float
    peer_ms: float  # NaN without a peer
    others_ms: dict[str, float]
    method: str
    samples: int
    bytes: int | None = None  # that one call must move
    notes: list[str] = field(default_factory=list)
    timing: Timing | None = None  # ours in full, for baselines
    flops: int | None = None  # of one call
    per_s: float | None = None  # requests answered

    def with_flops(self, flops: int) -> Times:
        return replace(self, flops=flops)

    def value(self, measure: Measure) -> float:
        if measure == "gb_per_s":
            return (self.bytes or 0) / self.ours_ms / 1e6
        if measure in ("per_s", "ms"):
            return self.ours_ms if measure == "ms" else self.per_s or 0
        return self.ours_ms / self.peer_ms if measure == "time" else self.peer_ms / self.ours_ms


@dataclass(frozen=True)
class Goal:
    """The most that "time" or "ms" may be, or the least that another measure may be."""

    measure: Measure
    value: float

    @property
    def is_limit(self) -> bool:
        return self.measure in ("time", "ms")

    def met_by(self, times: Times) -> bool:
        measured = times.value(self.measure)
        return measured <= self.value if self.is_limit else measured >= self.value


@dataclass(frozen=True)
class Workload:
    """`run` checks the result and then times it. It raises Unavailable to be skipped."""

    name: str
    group: str  # the title of its table
    peer: str  # or empty
    run: Callable[[Context], Times] | None = None  # a suite runs its own
    must: Goal | None = None
    aim: Goal | None = None
    on_request: bool = False  # it is too slow to run unless --only gives its name, up to the last dot

    @property
    def ratio(self) -> Measure:
        """Which way round the ratio to the peer is shown: the same as its target."""
        goal = self.must or self.aim
        return "time" if goal is None or goal.measure == "time" else "speed"

    def describe(self) -> dict[str, Any]:
        must, aim = (goal and asdict(goal) for goal in (self.must, self.aim))
        return {"name": self.name, "group": self.group, "peer": self.peer, "must": must, "aim": aim}
