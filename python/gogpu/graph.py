"""Sparse graphs on a GPU or the CPU, and what runs on them."""

from gogpu._graph.aggregate import aggregate
from gogpu._graph.geometry import from_hyperboloid, lorentz_distance, ontology_penalty, semantic_forces, to_hyperboloid
from gogpu._graph.graph import Graph
from gogpu._graph.landmarks import Landmarks
from gogpu._graph.pagerank import pagerank
from gogpu._graph.partition import Partition
from gogpu._graph.paths import path, sssp
from gogpu._graph.read import read

__all__ = [
    "Graph",
    "Landmarks",
    "Partition",
    "aggregate",
    "from_hyperboloid",
    "lorentz_distance",
    "ontology_penalty",
    "pagerank",
    "path",
    "read",
    "semantic_forces",
    "sssp",
    "to_hyperboloid",
]

for _name in __all__:
    globals()[_name].__module__ = __name__
del _name
