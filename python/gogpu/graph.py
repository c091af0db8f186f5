"""Sparse graphs on a GPU or the CPU, and what runs on them."""

from gogpu._graph.graph import Graph

__all__ = [
    "Graph",
]

for _name in __all__:
    globals()[_name].__module__ = __name__
del _name
