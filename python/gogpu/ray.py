"""Several machines, on Ray: the image pipeline, batch embedding, and an index whose shards are actors."""

from gogpu._ray.convolve import convolve
from gogpu._ray.embed import embed
from gogpu._ray.index import Index, load
from gogpu._ray.shards import ShardLostError

__all__ = ["Index", "ShardLostError", "convolve", "embed", "load"]

for _name in __all__:
    globals()[_name].__module__ = __name__
del _name
