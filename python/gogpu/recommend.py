"""A semantic recommender: a table of items in, and recommendations out."""

from gogpu._recommend.build import build
from gogpu._recommend.recommender import Recommender, load
from gogpu._recommend.results import Info, Recommendation, Recommendations

__all__ = ["Info", "Recommendation", "Recommendations", "Recommender", "build", "load"]

for _name in __all__:
    globals()[_name].__module__ = __name__
del _name
