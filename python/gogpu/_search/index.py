"""gogpu.search.Index."""

from __future__ import annotations

import operator
import os
import tempfile
from pathlib import Path
from typing import Any, Literal, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from gogpu._arguments import PathLike, count, to_hex
from gogpu._dtypes import resolve
from gogpu._interop import describe, is_tensor
from gogpu._memory import result_like
from gogpu._native import core
from gogpu._placement import active, placement
from gogpu._search import from_faiss
from gogpu._search.arguments import as_array, as_ids, device_list, options
from gogpu._view import device_name

_MAX_K = 2048


class Index:
    """Vectors of `dim` values, each with a 64-bit id, kept on a device to be searched.

    `metric` is "cosine", "ip" (inner product) or "l2" (squared distance). Vectors are rounded to `dtype`: float32,
    float16 or bfloat16. `devices` is by default GOGPU_DEVICE, else the first GPU, else the CPU. A list of several
    gives each a shard of the vectors.

    A "flat" index is exact. An "ivf_flat" one sorts its vectors into `lists` by k-means, and searches the `probes`
    lists nearest to each query. Both numbers follow its size by default. It is exact until it is trained: by `train`,
    or by itself once it holds 10,000 vectors (32 for each list, if you set `lists`).

    An "ivf_pq" index has such lists too, but keeps only a code of `code_bytes` for each vector on the device. It finds
    `candidates` by their codes, and scores those again from the vectors themselves. `rescore` keeps them in "host"
    memory, the default, or on "disk" in `folder`. With "none" they are not kept, and the scores are estimates.

    A "graph" one links each vector to `degree` others, and a search follows the links of its best `candidates`. With
    `bits=8` it stores a byte for each value. It is exact until `train`, or until it holds 10,000 vectors.

    Any number of threads may use an index. Every call returns with its work finished.
    """

    def __init__(
        self,
        dim: int,
        *,
        metric: Literal["cosine", "ip", "l2"] = "cosine",
        kind: str = "flat",
        dtype: Any = "float32",
        devices: Any = None,
        lists: int | None = None,
        probes: int | None = None,
        candidates: int | None = None,
        code_bytes: int | None = None,
        rescore: Literal["host", "disk", "none"] | None = None,
        folder: PathLike | None = None,
        degree: int | None = None,
        bits: int | None = None,
    ) -> None:
        own = {"lists": lists, "probes": probes, "code_bytes": code_bytes, "degree": degree, "bits": bits}
        chosen = options("Index", kind, metric, dtype, rescore, folder, dim=dim, candidates=candidates, **own)
        self._handle = core.index_new(chosen, device_list("Index", devices))

    @classmethod
    def _over(cls, handle: Any) -> Index:
        index = cls.__new__(cls)
        index._handle = handle
        return index

    @classmethod
    def from_faiss(cls, index: Any, *, dtype: Any = "float32", devices: Any = None) -> Index:
        """A copy of a FAISS IndexFlat or IndexIVFFlat, alone or in an IndexIDMap, under inner product or L2.

        It keeps the ids, and an IVF index's centroids, lists and `nprobe`. If its quantizer has another metric, the
        lists are made afresh.
        """
        op, p = from_faiss.OP, from_faiss.read(index)
        chosen = options(op, p.kind, p.metric, dtype, dim=p.vectors.shape[1], lists=p.lists, probes=p.probes)
        return cls._over(
            core.index_assemble(op, chosen, device_list(op, devices), p.vectors, p.ids, p.centroids, p.counts)
        )

    def add(self, vectors: Any, ids: Any = None, *, stream: Any = None) -> None:
        """Stores vectors of shape (n, dim), or one of shape (dim,). If it refuses, the index is as it was.

        Ids are distinct, not negative, and not in the index. By default they count on from the largest that it has
        ever held, or from 0.
        """
        core.index_add(self._handle, vectors, as_ids("Index.add", ids, ordered=True), placement(None, stream))

    def remove(self, ids: Any, *, stream: Any = None) -> int:
        """Drops the vectors that have these ids, and returns how many there were. Other ids are passed over."""
        removed = core.index_remove(self._handle, as_ids("Index.remove", ids), placement(None, stream))
        return int(core.index_number(removed))

    def search(
        self,
        queries: Any,
        k: int,
        *,
        allow: Any = None,
        probes: int | None = None,
        candidates: int | None = None,
        variant: str | None = None,
        stream: Any = None,
    ) -> tuple[Any, Any]:
        """The float32 scores and int64 ids of the best `k` vectors for each query, as arrays of the queries' kind.

        Queries of shape (n, dim) give (n, k), and one of shape (dim,) gives (k,). Best comes first, and ties go to the
        lower id. `allow` holds the ids that may be returned. If fewer than `k` vectors remain, the last places have
        the id -1, and a score of -inf, or inf under L2. `variant="portable"` keeps to the kernels that every GPU has.
        """
        op = "Index.search"
        where = active.get() if stream is None else placement(None, stream)
        if type(k) is not int or not 0 < k <= _MAX_K:  # Go checks it too, but only once the results exist
            k = count(op, "k", k, _MAX_K)
        if is_tensor(queries) and not queries.is_nested:
            shape = (*queries.shape[:-1][:1], k)
        else:
            queries = as_array(queries)
            given = queries if type(queries) is np.ndarray else describe(queries, op, "queries")[0]
            shape = (*given.shape[:-1][:1], k)
        scores, ids = result_like(queries, op, where, shape, "float32"), result_like(queries, op, where, shape, "int64")
        if allow is not None:
            allow = as_ids(op, allow)
        lists = 0 if probes is None else count(op, "probes", probes)
        kept = 0 if candidates is None else count(op, "candidates", candidates)
        core.index_search(self._handle, queries, allow, scores, ids, k, lists, kept, variant or "", where)
        return scores, ids

    def train(self, sample: Any = None, *, stream: Any = None) -> None:
        """Finds the centroids of an index that has lists, and sorts its vectors into them. A "flat" one needs none.

        The centroids of a `sample` stay until you train again. Without one, the index trains on its own vectors, and
        does so again once it has been given as many more. A "graph" index builds its graph, and ignores the sample.
        """
        core.index_train(self._handle, sample, placement(None, stream))

    def recall(
        self,
        queries: Any,
        k: int,
        *,
        allow: Any = None,
        probes: int | None = None,
        candidates: int | None = None,
        stream: Any = None,
    ) -> float:
        """The share of the exact top `k` that `search` finds for these queries, from 0 to 1."""
        op = "Index.recall"
        sizes = count(op, "k", k), count(op, "probes", probes), count(op, "candidates", candidates)
        result = core.index_recall(self._handle, queries, as_ids(op, allow), *sizes, placement(None, stream))
        return core.index_number(result)

    def ids(self) -> NDArray[np.int64]:
        """The ids in the index, in increasing order."""
        found = core.index_list_ids(self._handle)
        ids = np.empty(core.index_copy_ids(found, np.empty(0, np.int64)), np.int64)
        core.index_copy_ids(found, ids)
        return ids

    def vectors(self, ids: Any, *, stream: Any = None) -> Any:
        """The stored vectors that have these ids, as an array of their kind, with one more axis."""
        op, where = "Index.vectors", placement(None, stream)
        ids = as_ids(op, ids, ordered=True)
        out = result_like(ids, op, where, (*describe(ids, op, "ids")[0].shape, self.dim), self.dtype.name)
        core.index_vectors(self._handle, ids, out, where)
        return out

    def save(self, path: PathLike) -> None:
        """Writes one file, which `gogpu.search.load` opens on any device. An old one is replaced whole or kept."""
        core.index_save(self._handle, to_hex("Index.save", path))

    def close(self) -> None:
        """Frees the memory now, rather than when the index is collected. `with` does the same."""
        core.index_close(self._handle)

    def _info(self) -> Any:
        return core.index_info(self._handle)

    @property
    def dim(self) -> int:
        return int(self._info()["dim"])

    @property
    def metric(self) -> str:
        return str(self._info()["metric"])

    @property
    def kind(self) -> str:
        return str(self._info()["kind"])

    @property
    def dtype(self) -> np.dtype[Any]:
        return resolve(self._info()["dtype"])

    @property
    def devices(self) -> list[str]:
        return [device_name(index) for index in self._info()["devices"]]

    @property
    def shard_sizes(self) -> list[int]:
        """The number of vectors on each of `devices`."""
        info = self._info()
        return list(info["shard_sizes"] or [info["size"]])

    @property
    def lists(self) -> int | None:
        """The number of lists, or None if the index is not trained, and so searches exactly."""
        return self._info()["lists"] or None

    @property
    def probes(self) -> int | None:
        """The number of lists that a search looks in by default, or None if there are none. It can be set."""
        return self._info()["probes"] or None

    @probes.setter
    def probes(self, probes: int | None) -> None:
        core.index_set_probes(self._handle, count("Index", "probes", probes))

    @property
    def candidates(self) -> int | None:
        """The number that an approximate search keeps by default, or None if that follows its `k`. It can be set."""
        return self._info()["candidates"] or None

    @candidates.setter
    def candidates(self, candidates: int | None) -> None:
        core.index_set_candidates(self._handle, count("Index", "candidates", candidates))

    @property
    def code_bytes(self) -> int | None:
        """The size of a vector's code in an "ivf_pq" index."""
        return self._info()["code_bytes"] or None

    @property
    def rescore(self) -> str | None:
        """Where an "ivf_pq" index keeps its vectors: "host", "disk" or "none"."""
        return self._info()["rescore"] or None

    @property
    def degree(self) -> int | None:
        """The number of links from each vector, or None if there is no graph."""
        return self._info()["degree"] or None

    @property
    def bits(self) -> int | None:
        """8 if each value is stored in so many bits, and None if the dtype is stored whole."""
        return self._info()["bits"] or None

    @property
    def nbytes(self) -> int:
        """The memory that the index holds on its devices, with its room to grow."""
        return int(self._info()["bytes"])

    def __len__(self) -> int:
        return int(self._info()["size"])

    def __contains__(self, id: SupportsIndex) -> bool:
        number = operator.index(id)
        return 0 <= number < 1 << 63 and bool(core.index_number(core.index_has(self._handle, number)))

    def __enter__(self) -> Index:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        with tempfile.TemporaryDirectory() as folder:
            self.save(path := Path(folder, "pickled"))
            return type(self)._unpickle, (path.read_bytes(), self.devices)

    @classmethod
    def _unpickle(cls, data: bytes, devices: list[str]) -> Index:
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "pickled")).write_bytes(data)
            return cls._over(load(path, devices=devices)._handle)

    def __repr__(self) -> str:
        i = self._info()
        lists = f", {i['probes']:,} of {i['lists']:,} lists probed" if i["lists"] else ""
        return (
            f"<gogpu.search.Index: {i['size']:,} × {i['dim']} {i['dtype']}, {i['kind']}, {i['metric']}{lists}, "
            f"on {', '.join(self.devices)}>"
        )


def load(path: PathLike, *, devices: Any = None) -> Index:
    """The index in a file that `Index.save` wrote. A truncated, altered or newer file raises ValueError."""
    name = to_hex("search.load", path)
    os.stat(path)  # for Python's own FileNotFoundError
    return Index._over(core.index_load(name, device_list("search.load", devices)))
