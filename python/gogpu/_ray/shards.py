"""Calls the actors of an index, and brings a lost one back if its file still holds all that it had."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import ray

from gogpu._errors import Error
from gogpu._ray.cluster import Crew, cause
from gogpu._ray.shard import Shard

_MOST_RESTORES, _MOST_STARTS = 2, 5  # of one shard in one call, and for each of those


class ShardLostError(Error):
    """A shard's process has gone, and no file holds what it had. The message names the shard."""


@dataclass
class Slot:
    file: str | None = None  # None for a shard that was never saved
    size: int = 0  # in the file
    changed: bool = False  # since then
    actor: Any = None  # None once it is lost
    why: str = ""


class Shards:
    def __init__(self, op: str, crew: Crew, options: dict[str, Any], slots: list[Slot], timeout: float) -> None:
        self.crew, self.options, self.slots, self.timeout = crew, options, slots, timeout
        self.restored = 0
        self._open(op, range(len(slots)))

    def _open(self, op: str, numbers: Iterable[int]) -> None:
        actors: dict[int, Any] = {}

        def start(n: int) -> Any:
            actors[n] = self.crew.start(Shard)
            return actors[n].open.remote(self.options, self.slots[n].file, self.slots[n].size)

        deadline = time.monotonic() + self.timeout
        try:
            for n, call in {n: start(n) for n in numbers}.items():
                # Ray takes some seconds to notice that a machine has gone, and places actors there meanwhile.
                for tries in range(1, _MOST_STARTS + 1):
                    try:
                        self._get(op, n, call if tries == 1 else start(n), deadline)
                        break
                    except ray.exceptions.RayError as error:
                        ray.kill(actors[n])
                        if tries == _MOST_STARTS:
                            raise Error(f"{op}: shard {n} did not start: {cause(error)}") from None
                        time.sleep(2**tries)
        except BaseException:
            for actor in actors.values():
                ray.kill(actor)
            raise
        for n, actor in actors.items():
            self.slots[n].actor = actor

    def _get(self, op: str, n: int, call: Any, deadline: float) -> Any:
        try:
            return ray.get(call, timeout=max(0.001, deadline - time.monotonic()))
        except ray.exceptions.GetTimeoutError:
            raise Error(f"{op}: shard {n} gave no answer in {self.timeout:g} s") from None
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None

    def _restore(self, op: str, n: int) -> None:
        slot = self.slots[n]
        lost = f"{op}: shard {n} of {len(self.slots)} was lost ({slot.why})"
        if slot.changed:
            advice = "load the last save, and repeat what came after" if slot.file else "it was never saved"
            raise ShardLostError(f"{lost}, with changes that no file holds: {advice}")
        try:
            self._open(op, [n])
        except (Error, OSError, ValueError) as error:
            raise ShardLostError(f"{lost}, and could not be restored: {error}") from None
        self.restored += 1

    def ask(self, op: str, call: Callable[[int, Any], Any], numbers: Iterable[int] | None = None) -> dict[int, Any]:
        """Every shard's answer to `call(number, actor)`, or an error. A restored shard is asked again."""
        left, answers = list(range(len(self.slots)) if numbers is None else numbers), {}
        for _ in range(1 + _MOST_RESTORES):
            for n in left:
                if self.slots[n].actor is None:
                    self._restore(op, n)
            calls, deadline = {n: call(n, self.slots[n].actor) for n in left}, time.monotonic() + self.timeout
            refusals = []  # Ray would log the errors that nobody read
            for n, each in calls.items():
                try:
                    answers[n] = self._get(op, n, each, deadline)
                except ray.exceptions.RayError as error:
                    ray.kill(self.slots[n].actor)
                    self.slots[n].actor, self.slots[n].why = None, cause(error)
                except Exception as error:
                    refusals.append(error)
            if refusals:
                raise refusals[0]
            if not (left := [n for n in left if n not in answers]):
                return answers
        raise ShardLostError(
            f"{op}: shard {left[0]} was lost each time that it was restored: {self.slots[left[0]].why}"
        )

    def change(self, op: str, call: Callable[[int, Any], Any], numbers: Iterable[int]) -> dict[int, Any]:
        """`ask`, for a call that dates a shard's file, even if waiting for it fails, unless it answers 0 changes."""
        chosen, answers = list(numbers), {}
        try:
            answers = self.ask(op, call, chosen)
        finally:
            for n in chosen:
                self.slots[n].changed |= self.slots[n].actor is not None and answers.get(n) != 0
        return answers

    def tell(self, call: Callable[[int, Any], Any]) -> None:
        """Has each living shard make a call once it has finished its earlier ones, and does not wait."""
        for n, slot in enumerate(self.slots):
            if slot.actor is not None:
                call(n, slot.actor)

    def close(self) -> None:
        for slot in self.slots:
            if slot.actor is not None and ray.is_initialized():
                ray.kill(slot.actor)
            slot.actor = None
