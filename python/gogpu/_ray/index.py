"""gogpu.ray.Index."""

from __future__ import annotations

import contextlib
import itertools
import os
import threading
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import ray
from numpy.typing import NDArray

from gogpu._arguments import PathLike, shown
from gogpu._errors import Error
from gogpu._memory import asarray
from gogpu._ray import cluster, manifest
from gogpu._ray.shards import Shards, Slot
from gogpu._search import index as local
from gogpu._search.arguments import as_array, as_ids


def _host(x: Any) -> NDArray[Any]:
    x = as_array(x)
    return x if isinstance(x, np.ndarray) else asarray(x, "cpu").numpy()


def _ids(op: str, ids: Any, *, ordered: bool = False) -> NDArray[Any]:
    found = _host(as_ids(op, ids, ordered=ordered))
    if found.ndim > 1 or (found.size and found.dtype.kind not in "iu"):
        raise TypeError(f"{op}: expected one list of integer ids, got {found.dtype} of shape {found.shape}")
    return found.reshape(-1) if found.size else np.empty(0, np.int64)


class Index:
    """A `gogpu.search.Index` in shards, each a Ray actor. `options` are that class's, and results are NumPy arrays.

    There is a shard for each GPU by default, or without any, for each machine. `gpus` is each one's share of a GPU.
    A shard that is lost comes back from its file, if it has not changed since `save`. Otherwise every call that needs
    it raises ShardLostError. A call that has no answer in `timeout` seconds raises too. Calls take turns.
    """

    def __init__(
        self,
        dim: int,
        *,
        shards: int | None = None,
        gpus: float | None = None,
        timeout: float = cluster.DEFAULT_TIMEOUT,
        **options: Any,
    ) -> None:
        op = "ray.Index"
        tried: dict[str, Any] = options | {"folder": None}  # that is on the shards' machines
        with local.Index(dim, **tried, devices="cpu") as trial:  # refuses bad options here
            options |= {"dim": trial.dim, "metric": trial.metric, "dtype": trial.dtype.name}
        plain = {name: _plain(value) for name, value in options.items()}
        crew = cluster.crew(op, "shards", shards, gpus)
        self._start(Shards(op, crew, plain, [Slot() for _ in range(crew.workers)], cluster.patience(op, timeout)), 0)

    def _start(self, shards: Shards, next_id: int) -> None:
        self._shards, self._next_id, self._adds = shards, next_id, itertools.count()
        self._lock, self._closed = threading.Lock(), False

    @contextlib.contextmanager
    def _turn(self, method: str) -> Iterator[str]:
        with self._lock:
            if self._closed:
                raise ValueError(f"ray.Index.{method}: the index is closed")
            yield f"ray.Index.{method}"

    def _places(self, ids: NDArray[Any]) -> list[NDArray[np.intp]]:
        """The positions of each shard's ids. Saved indexes depend on this hash."""
        shard = (ids.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)) % np.uint64(self.shards)
        return [np.flatnonzero(shard == n) for n in range(self.shards)]

    def add(self, vectors: Any, ids: Any = None) -> None:
        """As in `search.Index`. If any shard refuses its part, the others drop theirs."""
        with self._turn("add") as op:
            vectors = _host(vectors)
            if vectors.ndim not in (1, 2) or vectors.shape[-1] != self.dim:
                raise ValueError(f"{op}: expected vectors of shape (n, {self.dim}), got {vectors.shape}")
            vectors = np.atleast_2d(vectors)
            fresh = np.arange(len(vectors), dtype=np.uint64) + np.uint64(self._next_id)
            ids = fresh if ids is None else _ids(op, ids, ordered=True)
            if len(ids) != len(vectors):
                raise ValueError(f"{op}: expected {len(vectors)} ids, one for each vector, got {len(ids)}")
            places, number = self._places(ids), next(self._adds)
            numbers = [n for n, rows in enumerate(places) if len(rows)]
            before = [slot.changed for slot in self._shards.slots]
            try:
                self._shards.change(
                    op,
                    lambda n, shard: shard.add.remote(number, vectors[places[n]], ids[places[n]], places[n]),
                    numbers,
                )
            except BaseException:
                self._shards.tell(lambda _, shard: shard.undo.remote(number))
                for slot, changed in zip(self._shards.slots, before, strict=True):
                    slot.changed = changed
                raise
            self._next_id = max(self._next_id, int(ids.max()) + 1 if len(ids) else 0)

    def remove(self, ids: Any) -> int:
        """Drops the vectors that have these ids, and returns how many there were."""
        with self._turn("remove") as op:
            ids = _ids(op, ids)
            parts = {n: ids[rows] for n, rows in enumerate(self._places(ids)) if len(rows)}
            return sum(self._shards.change(op, lambda n, shard: shard.call.remote("remove", parts[n]), parts).values())

    def train(self, sample: Any = None) -> None:
        """Trains each shard, on the sample or on its own vectors."""
        with self._turn("train") as op:
            shared = None if sample is None else ray.put(_host(sample))
            self._shards.change(op, lambda _, shard: shard.call.remote("train", shared), range(self.shards))

    def search(
        self, queries: Any, k: int, *, allow: Any = None, probes: int | None = None, candidates: int | None = None
    ) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        """As in `search.Index`. Every shard answers, or it raises."""
        with self._turn("search") as op:
            queries = _host(queries)
            allowed = None if allow is None else _ids(op, allow)
            parts = [None] * self.shards if allowed is None else [allowed[rows] for rows in self._places(allowed)]
            shared = ray.put(queries) if queries.nbytes > 1 << 16 else queries
            settings = {"probes": probes, "candidates": candidates}
            found = self._shards.ask(
                op, lambda n, shard: shard.call.remote("search", shared, k, allow=parts[n], **settings)
            )
        scores, ids = (np.concatenate(part, axis=-1) for part in zip(*found.values(), strict=True))
        best = np.lexsort((ids, scores if self._shards.options["metric"] == "l2" else -scores))[..., : int(k)]
        return np.take_along_axis(scores, best, -1), np.take_along_axis(ids, best, -1)

    def save(self, folder: PathLike) -> None:
        """Writes a file for each shard to a folder that every machine shares. An old save is replaced whole or kept."""
        with self._turn("save") as op:
            folder = Path(folder).absolute()
            old = manifest.read(op, folder).files if (folder / manifest.NAME).exists() else []
            folder.mkdir(parents=True, exist_ok=True)
            mark = uuid.uuid4().hex[:12]
            files = [folder / f"shard-{n}-{mark}.gogpu" for n in range(self.shards)]
            try:
                self._shards.ask(op, lambda n, shard: shard.call.remote("save", files[n]))
                if not all(file.exists() for file in files):
                    raise ValueError(
                        f"{op}: a shard wrote to its own machine's {shown(folder)}: choose a shared folder"
                    )
                sizes = self._sizes(op)
            except BaseException:
                self._shards.tell(lambda n, shard: shard.discard.remote(files[n]))  # some may still be writing
                for file in files:
                    file.unlink(missing_ok=True)
                raise
            names = [file.name for file in files]
            manifest.Manifest(self._shards.options, self._next_id, names, sizes).write(op, folder)
            for slot, file, size in zip(self._shards.slots, files, sizes, strict=True):
                slot.file, slot.size, slot.changed = str(file), size, False
            # A shard may still read vectors from its old file, which NFS allows only if its own machine deleted it.
            with contextlib.suppress(Error):  # the save has counted
                holders = range(min(len(old), self.shards))
                self._shards.ask(op, lambda n, shard: shard.discard.remote(folder / old[n]), holders)
            for name in old:
                (folder / name).unlink(missing_ok=True)

    def _sizes(self, op: str) -> list[int]:
        sizes = self._shards.ask(op, lambda _, shard: shard.call.remote("__len__"))
        return [sizes[n] for n in range(self.shards)]

    def close(self) -> None:
        """Ends the actors. `with` does the same."""
        with self._lock:
            self._closed = True
            self._shards.close()

    @property
    def dim(self) -> int:
        return int(self._shards.options["dim"])

    @property
    def shards(self) -> int:
        return len(self._shards.slots)

    @property
    def restored(self) -> int:
        """How many times a lost shard has been brought back."""
        return self._shards.restored

    def __len__(self) -> int:
        with self._turn("len") as op:
            return sum(self._sizes(op))

    def __enter__(self) -> Index:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<gogpu.ray.Index: {self.dim} values, {self._shards.options['metric']}, in {self.shards} shards>"


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else os.fspath(value) if isinstance(value, Path) else value


def load(folder: PathLike, *, gpus: float | None = None, timeout: float = cluster.DEFAULT_TIMEOUT) -> Index:
    """The index that `Index.save` wrote, in as many shards as it had. Every machine must see the folder."""
    op, folder = "ray.load", Path(folder).absolute()
    saved = manifest.read(op, folder)
    slots = [Slot(str(folder / name), size) for name, size in zip(saved.files, saved.sizes, strict=True)]
    crew, index = cluster.crew(op, "shards", len(slots), gpus), Index.__new__(Index)
    index._start(Shards(op, crew, saved.options, slots, cluster.patience(op, timeout)), saved.next_id)
    return index
