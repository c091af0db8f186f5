"""Hands ranges of a run's inputs to Ray actors, and sends again what a lost actor held."""

from __future__ import annotations

import time
from collections import Counter, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Protocol

import ray

from gogpu._errors import Error
from gogpu._ray.cluster import SLICE, cause

_AHEAD = 2  # batches with a worker, so that one travels while another runs
_MOST_LOSSES = 3  # of an input that was alone in its batch
_MOST_STRIKES = 6  # more than finding one such input can cost


class Work(Protocol):
    def pack(self, batch: range) -> tuple[range, Any]:
        """The part of the batch from the first input that needs doing to the last, and what to send for it."""

    def finish(self, result: Any) -> int:
        """Takes a result, which comes once, and returns how many inputs it did."""

    def fail(self, index: int, why: str) -> None: ...


@dataclass(eq=False)
class Post:
    """The place of one worker, and of those that replace it."""

    actor: Any = None
    place: str | None = None  # None while it starts
    waiting: deque[tuple[Any, range | None]] = field(default_factory=deque)  # its calls, oldest first
    since: float = 0  # when the oldest began
    strikes: int = 0  # losses since a batch last came back


class Relay:
    """The actors that `start` makes have the methods `place()` and `run(packed)`."""

    def __init__(self, work: Work, start: Callable[[], Any], workers: int, timeout: float) -> None:
        self.work, self.start, self.timeout = work, start, timeout
        self.posts = [Post() for _ in range(workers)]
        self.todo: deque[range] = deque()
        self.losses: Counter[int] = Counter()
        self.done_at: Counter[str] = Counter()
        self.lost: list[str] = []  # a cause for each worker

    def run(self, batches: Iterable[range]) -> None:
        self.todo.extend(batches)
        try:
            for post in self.posts:
                self._fill(post)
            staffed = time.monotonic()
            while self.todo or any(post.place and post.waiting for post in self.posts):
                self._step()
                if any(post.place for post in self.posts):
                    staffed = time.monotonic()
                elif self.todo and (not self.posts or time.monotonic() - staffed > self.timeout):
                    late = f"Ray started no worker in {self.timeout:g} s" if self.posts else "every worker failed"
                    raise Error(late + (f". The last failure was: {self.lost[-1]}" if self.lost else ""))
        finally:
            for post in self.posts:
                if post.actor is not None:
                    ray.kill(post.actor)

    def _fill(self, post: Post) -> None:
        post.actor, post.place = self.start(), None
        post.waiting = deque([(post.actor.place.remote(), None)])

    def _step(self) -> None:
        for depth in range(_AHEAD):
            for post in self.posts:
                if post.place and len(post.waiting) == depth and self.todo:
                    self._send(post, self.todo.popleft())
        oldest = {post.waiting[0][0]: post for post in self.posts if post.waiting}
        hungry = self.todo and any(post.place and not post.waiting for post in self.posts)
        ready = ray.wait(list(oldest), timeout=0 if hungry else SLICE)[0]
        for call in ready:
            self._receive(oldest[call])
        for post in [] if ready else list(self.posts):
            if post.place and post.waiting and time.monotonic() - post.since > self.timeout:
                self._lose(post, f"it gave no answer in {self.timeout:g} s")

    def _send(self, post: Post, batch: range) -> None:
        batch, packed = self.work.pack(batch)
        if batch:
            if not post.waiting:
                post.since = time.monotonic()
            post.waiting.append((post.actor.run.remote(packed), batch))

    def _receive(self, post: Post) -> None:
        call, batch = post.waiting[0]
        try:
            result = ray.get(call, timeout=self.timeout)
        except ray.exceptions.RayError as error:
            self._lose(post, cause(error))
            return
        post.waiting.popleft()
        if batch is None:
            post.place = result
        else:
            post.strikes = 0
            self.done_at[str(post.place)] += self.work.finish(result)
        post.since = time.monotonic()

    def _lose(self, post: Post, why: str) -> None:
        """Its calls are forgotten, so an answer that comes late is never used."""
        ray.kill(post.actor)
        self.lost.append(f"{post.place}: {why}" if post.place else why)
        running, *queued = (batch for _, batch in post.waiting)
        self.todo.extendleft(batch for batch in queued if batch)
        if running is not None:
            self._suspect(running, why)
        post.strikes += 1
        if post.strikes < _MOST_STRIKES:
            self._fill(post)
        else:
            self.posts.remove(post)

    def _suspect(self, batch: range, why: str) -> None:
        """One of its inputs may be what ends workers. Halving it finds that one, and spares the others."""
        if len(batch) > 1:
            self.todo.extend([batch[: len(batch) // 2], batch[len(batch) // 2 :]])
            return
        self.losses[batch[0]] += 1
        if self.losses[batch[0]] < _MOST_LOSSES:
            self.todo.append(batch)
        else:
            self.work.fail(batch[0], f"{_MOST_LOSSES} workers were lost on it, the last because: {why}")
