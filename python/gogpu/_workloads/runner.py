"""Runs one workload and judges it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Literal

from gogpu._lab.baselines import BaselineCheck
from gogpu._peers import Unavailable
from gogpu._workloads.context import Context, NoGPU
from gogpu._workloads.workload import Times, Workload, WrongResult


@dataclass(frozen=True)
class Row:
    workload: Workload
    status: Literal["right", "wrong", "failed", "skipped"]
    reason: str | None = None
    times: Times | None = None
    must_met: bool | None = None
    aim_met: bool | None = None
    needs_gpu: bool = False  # and was skipped for want of one
    baseline: BaselineCheck | None = None
    saved: bool = False

    def to_dict(self) -> dict[str, Any]:
        times = self.times
        compared = times if self.workload.peer else None
        return self.workload.describe() | {
            "status": self.status,
            "reason": self.reason,
            "times": times and vars(times) | {"peer_ms": compared and compared.peer_ms},
            "time_ratio": compared and compared.value("time"),
            "speedup": compared and compared.value("speed"),
            "gb_per_s": times.value("gb_per_s") if times and times.bytes else None,
            "must_met": self.must_met,
            "aim_met": self.aim_met,
            "baseline": self.baseline,
            "saved": self.saved,
        }


def measure(workload: Workload, context: Context) -> Row:
    assert workload.run is not None
    try:
        times = workload.run(context)
    except Unavailable as error:
        return Row(workload, "skipped", str(error), needs_gpu=isinstance(error, NoGPU))
    except WrongResult as error:
        return Row(workload, "wrong", str(error))
    except Exception as error:  # one workload's failure should not cost the results of the others
        return Row(workload, "failed", f"{type(error).__name__}: {' '.join(str(error).split())}")
    if times.timing:  # its arrays are in a closure, so it cannot name their shapes
        times = replace(times, timing=replace(times.timing, shapes="small sizes" if context.quick else "full sizes"))
    must, aim = (None if context.quick or not goal else goal.met_by(times) for goal in (workload.must, workload.aim))
    return Row(workload, "right", None, times, must, aim)
