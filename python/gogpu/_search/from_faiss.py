"""Reads the contents of FAISS's indexes."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

OP = "Index.from_faiss"


class Parts(NamedTuple):
    """With `counts`, the vectors come one list after another. The arrays may be views of FAISS's memory."""

    kind: str
    metric: str
    vectors: NDArray[np.float32]
    ids: NDArray[np.int64] | None = None
    centroids: NDArray[np.float32] | None = None
    counts: tuple[int, ...] = ()
    lists: int | None = None
    probes: int | None = None


def read(index: Any) -> Parts:
    faiss: Any = sys.modules.get("faiss")  # whoever has such an index has imported it
    if faiss is None or not isinstance(index, faiss.Index):
        raise TypeError(f"{OP}: expected a FAISS index, got an object of type {type(index).__name__}")
    inner = _typed(faiss, index)
    if isinstance(inner, faiss.IndexIDMap):
        parts, ids = read(inner.index), faiss.vector_to_array(inner.id_map)
        rows = np.arange(len(parts.vectors)) if parts.ids is None else parts.ids
        if len(ids) != len(rows) or np.any((rows < 0) | (rows >= len(ids))):
            raise ValueError(f"{OP}: the IndexIDMap's {len(ids)} ids do not match the index inside it")
        return parts._replace(ids=ids[rows])
    name = type(inner).__name__
    if (not isinstance(inner, faiss.IndexFlat) and name != "IndexIVFFlat") or "Panorama" in name:
        advice = "; bring it to the host with faiss.index_gpu_to_cpu" if name.startswith("Gpu") else ""
        raise TypeError(
            f"{OP}: expected an IndexFlat or an IndexIVFFlat, alone or in an IndexIDMap, got {name}{advice}"
        )
    metric = {faiss.METRIC_INNER_PRODUCT: "ip", faiss.METRIC_L2: "l2"}.get(inner.metric_type)
    if metric is None:
        names = [key for key, value in vars(faiss).items() if key.startswith("METRIC_") and value == inner.metric_type]
        raise ValueError(f"{OP}: expected METRIC_INNER_PRODUCT or METRIC_L2, got {(*names, inner.metric_type)[0]}")
    if isinstance(inner, faiss.IndexFlat):
        return Parts("flat", metric, _floats(faiss, inner))
    return _read_lists(faiss, inner, metric)


def _typed(faiss: Any, index: Any) -> Any:
    """An index that another one holds, or that extract_index_ivf found, comes as a base class."""
    return faiss.downcast_index(index) if type(index) in (faiss.Index, faiss.IndexIVF) else index


def _floats(faiss: Any, flat: Any) -> NDArray[np.float32]:
    count = flat.ntotal * flat.d
    values: NDArray[np.float32] = faiss.rev_swig_ptr(flat.get_xb(), count) if count else np.empty(0, np.float32)
    return values.reshape(flat.ntotal, flat.d)


def _read_lists(faiss: Any, ivf: Any, metric: str) -> Parts:
    counts = tuple(ivf.invlists.list_size(number) for number in range(ivf.nlist)) if ivf.is_trained else ()
    vectors, ids, first = np.empty((sum(counts), ivf.d), np.float32), np.empty(sum(counts), np.int64), 0
    for number, count in enumerate(counts):
        if not count:
            continue
        codes, own = ivf.invlists.get_codes(number), ivf.invlists.get_ids(number)
        vectors[first : first + count] = (
            faiss.rev_swig_ptr(codes, count * ivf.d * 4).view(np.float32).reshape(count, -1)
        )
        ids[first : first + count] = faiss.rev_swig_ptr(own, count)
        ivf.invlists.release_codes(number, codes)
        ivf.invlists.release_ids(number, own)
        first += count
    if ivf.quantizer.metric_type != ivf.metric_type:
        counts = ()  # its lists are not those that a query's best centroids stand for
    centroids = ivf.quantizer.reconstruct_n(0, ivf.nlist) if ivf.is_trained else None
    return Parts("ivf_flat", metric, vectors, ids, centroids, counts, ivf.nlist, max(1, ivf.nprobe))
