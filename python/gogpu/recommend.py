"""A semantic recommender: a table of items in, and recommendations out."""

from gogpu._recommend.build import build
from gogpu._recommend.evaluate import evaluate
from gogpu._recommend.evaluation import Evaluation
from gogpu._recommend.path import Explanation
from gogpu._recommend.recommender import Recommender, load
from gogpu._recommend.results import Info, Recommendation, Recommendations
from gogpu._recommend.sample import sample
from gogpu._serve.archive import archive
from gogpu._serve.report import ABReport
from gogpu._serve.server import Server, serve

__all__ = [
    "ABReport",
    "Evaluation",
    "Explanation",
    "Info",
    "Recommendation",
    "Recommendations",
    "Recommender",
    "Server",
    "archive",
    "build",
    "evaluate",
    "load",
    "sample",
    "serve",
]

for _name in __all__:
    globals()[_name].__module__ = __name__
del _name
