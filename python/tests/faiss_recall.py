"""Compares the recall of gogpu's approximate indexes with that of faiss-cpu, at equal settings, on your embeddings.

    python python/tests/faiss_recall.py embeddings.npy     # or texts.txt, with a text on each line, for gogpu.Encoder

The last 1,000 rows are the queries, and the rest are indexed and trained on. All get a length of 1, and their dim
must be a multiple of 32. A result counts if it is as near as the k-th true neighbour in float64, as equal texts tie.
"""

import sys
from functools import partial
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


def faiss_ivf_pq(vectors, queries, size):
    """Returns a search under each of L2 and the inner product. On these vectors both rank as cosine does."""
    metrics = (faiss.METRIC_L2, faiss.METRIC_INNER_PRODUCT)
    indexes = [faiss.index_factory(vectors.shape[1], f"IVF{LISTS},PQ{size}np,RFlat", metric) for metric in metrics]
    for index in indexes:
        index.train(vectors)
        index.add(vectors)

    def search(probes, candidates):
        for index in indexes:
            faiss.extract_index_ivf(index).nprobe, index.k_factor = probes, (candidates + 0.5) / K
            yield index.search(queries, K)[1]

    return search


def ivf_pq(vectors, queries, recall):
    """FAISS's figure is that of its better metric."""
    print("| Code bytes | Probes | Candidates | gogpu | FAISS `IVFPQ` | FAISS with `OPQ` |\n" + "|---" * 6 + "|")
    dim = vectors.shape[1]
    for size in (32, 16):
        ours, turn = gogpu.search.Index(dim, kind="ivf_pq", lists=LISTS, code_bytes=size), faiss.OPQMatrix(dim, size)
        ours.train(vectors)
        ours.add(vectors)
        turn.train(vectors)
        theirs = faiss_ivf_pq(vectors, queries, size), faiss_ivf_pq(turn.apply(vectors), turn.apply(queries), size)
        for probes, candidates in [(8, K), (8, CANDIDATES), (64, K), (64, CANDIDATES)]:
            own = recall(ours.search(queries, K, probes=probes, candidates=candidates)[1])
            others = [max(map(recall, search(probes, candidates))) for search in theirs]
            print("|", " | ".join(map(str, [size, probes, candidates, own, *others])), "|", flush=True)


def graph(vectors, queries, recall):
    """HNSW's bottom layer has twice M links, and efSearch is its candidates. In brackets are the vectors scored."""
    print("| Degree | Bits | Candidates | gogpu | FAISS `HNSW` | with `efConstruction=200` |\n" + "|---" * 6 + "|")
    dim = vectors.shape[1]
    for degree, bits in [(16, None), (32, None), (32, 8)]:
        ours = gogpu.search.Index(dim, kind="graph", degree=degree, bits=bits, devices="cpu")
        ours.add(vectors)
        theirs = [faiss.index_factory(dim, f"HNSW{degree // 2},{'SQ8' if bits else 'Flat'}") for _ in range(2)]
        theirs[1].hnsw.efConstruction = 200
        for index in theirs:
            index.train(vectors)
            index.add(vectors)
        for candidates in (16, 32, 64, 128):
            search = partial(ours.search, queries, K, candidates=candidates)
            found = [(search()[1], gogpu.bench(search, seconds=0.01).flops / (2 * dim))]
            for index in theirs:
                index.hnsw.efSearch = candidates
                faiss.cvar.hnsw_stats.reset()
                found.append((index.search(queries, K)[1], faiss.cvar.hnsw_stats.ndis))
            cells = [f"{recall(ids)} ({scored / len(queries):,.0f})" for ids, scored in found]
            print("|", " | ".join(map(str, [degree, bits or 32, candidates, *cells])), "|", flush=True)


if __name__ == "__main__":
    rows = read(Path(sys.argv[1]))
    vectors, queries = rows[:-QUERIES], rows[-QUERIES:]
    print(f"Recall@{K} of {QUERIES:,} queries among {len(vectors):,} × {vectors.shape[1]}, FAISS {faiss.__version__}\n")
    for compare in (ivf_pq, graph):
        compare(vectors, queries, judge(vectors, queries))
        print()
