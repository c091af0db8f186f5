"""Compares the recall of gogpu's approximate indexes with that of faiss-cpu, at equal settings, on your embeddings.

    python python/tests/faiss_recall.py embeddings.npy     # or texts.txt, with a text on each line, for gogpu.Encoder

The last 1,000 rows are the queries, and the rest are indexed and trained on. All get a length of 1. A result counts if
it is as near as the k-th true neighbour in float64, so that equal texts cannot lower a figure.
"""

import sys
from pathlib import Path

import faiss
import numpy as np

import gogpu

QUERIES, K, LISTS, CANDIDATES = 1000, 10, 256, 84


def read(path):
    if path.suffix == ".npy":
        rows = np.load(path)
    else:
        rows = gogpu.Encoder("sentence-transformers/all-MiniLM-L6-v2").encode(path.read_text().splitlines())
    return np.float32(rows / np.linalg.norm(rows, axis=1, keepdims=True))


def judge(vectors, queries):
    scores = np.float64(queries) @ np.float64(vectors).T
    last = np.partition(scores, -K)[:, [-K]]
    return lambda ids: f"{np.mean((np.take_along_axis(scores, ids, 1) >= last - 1e-6) & (ids >= 0)):.3f}"


def ivf_pq(vectors, queries, recall):
    """FAISS uses L2, which on these vectors ranks as cosine does, and gives it a better recall than its inner product."""
    print("| Code bytes | Probes | Scored again | gogpu | FAISS `IVFPQ` | FAISS with `OPQ` |\n" + "|---" * 6 + "|")
    dim = vectors.shape[1]
    for size in (dim // 24, dim // 12):
        ours = gogpu.search.Index(dim, kind="ivf_pq", lists=LISTS, code_bytes=size)
        ours.train(vectors)
        ours.add(vectors)
        theirs = [faiss.index_factory(dim, f"{turn}IVF{LISTS},PQ{size}np,RFlat") for turn in ("", f"OPQ{size},")]
        for index in theirs:
            index.train(vectors)
            index.add(vectors)
        for probes, candidates in [(8, K), (8, CANDIDATES), (64, K), (64, CANDIDATES)]:
            found = [ours.search(queries, K, probes=probes, candidates=candidates)[1]]
            for index in theirs:
                faiss.ParameterSpace().set_index_parameters(index, f"nprobe={probes},k_factor_rf={candidates / K + 1e-6}")
                found.append(index.search(queries, K)[1])
            print("|", " | ".join(map(str, [size, probes, candidates, *map(recall, found)])), "|", flush=True)


if __name__ == "__main__":
    rows = read(Path(sys.argv[1]))
    vectors, queries = rows[:-QUERIES], rows[-QUERIES:]
    print(f"Recall@{K} of {QUERIES:,} queries among {len(vectors):,} × {vectors.shape[1]}, FAISS {faiss.__version__}\n")
    ivf_pq(vectors, queries, judge(vectors, queries))
