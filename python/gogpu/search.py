"""Similarity search: indexes of vectors that stay on a device."""

from gogpu._search.index import Index, load

__all__ = ["Index", "load"]

for _name in __all__:
    globals()[_name].__module__ = __name__
del _name
