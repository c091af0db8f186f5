"""Reads image files, and filters folders of them on every GPU."""

from gogpu._images.convolve import convolve
from gogpu._images.filters import make_filter
from gogpu._images.job import Item, Job
from gogpu._images.read import read
from gogpu._images.report import Report

__all__ = ["Item", "Job", "Report", "convolve", "make_filter", "read"]

for _name in __all__:
    globals()[_name].__module__ = __name__
del _name
