"""What `gogpu bench` runs. Each module in `areas` has a `workloads()`."""

from __future__ import annotations

from gogpu._workloads.areas import (
    attention,
    conv2d,
    conv2d_cpu,
    encoder,
    graph_geometry,
    graph_paths,
    graph_rank,
    graph_sage,
    images,
    launch,
    matmul,
    memory_ops,
    scaling,
    search,
    search_graph,
    search_pq,
    serve,
    similarity,
    upload,
)
from gogpu._workloads.workload import Workload

_AREAS = (
    launch,
    upload,
    conv2d,
    matmul,
    memory_ops,
    attention,
    encoder,
    similarity,
    search,
    search_graph,
    search_pq,
    graph_rank,
    graph_sage,
    graph_geometry,
    graph_paths,
    images,
    scaling,
    serve,
    conv2d_cpu,
)


def all_workloads() -> list[Workload]:
    return [workload for area in _AREAS for workload in area.workloads()]
