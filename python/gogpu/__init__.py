"""gogpu: a GPU kernel lab for PyTorch users.

Importing it starts neither Go nor CUDA, and does not import torch.
"""

import importlib as _importlib
import typing as _typing

from gogpu import graph, images, recommend, search
from gogpu._array import Array
from gogpu._devices import Device, Status, devices, nvtx_range, synchronize
from gogpu._encoder.encoder import Encoder
from gogpu._errors import CompileError, CudaError, Error, ForkError, NoDeviceError, OutOfMemoryError
from gogpu._kernel import Kernel, Occupancy, Resources
from gogpu._lab.accuracy import Accuracy, accuracy
from gogpu._lab.baselines import BaselineCheck, Baselines
from gogpu._lab.bench import Timing, bench
from gogpu._lab.case import Case
from gogpu._lab.ceilings import Ceilings, ceilings
from gogpu._lab.check import Check, check
from gogpu._lab.compare import compare
from gogpu._lab.comparison import Comparison, Comparisons
from gogpu._lab.counters import Counters, counters
from gogpu._lab.explain import Explanation
from gogpu._lab.monitor import AccuracyMonitor
from gogpu._lab.monitor_reports import AccuracyRecord, AccuracyTrend
from gogpu._lab.profile import Profile, profile
from gogpu._lab.roofline import roofline
from gogpu._lab.sanitize import Findings, sanitize
from gogpu._lab.sweep import Sweep, sweep
from gogpu._lab.tune import Tuning, tune
from gogpu._magics import load_ipython_extension
from gogpu._memory import MemoryStats, asarray, copy, empty, empty_cache, memory_stats, pinned_empty, zeros
from gogpu._ops import source, variants
from gogpu._ops.attention import attention
from gogpu._ops.axpy import axpy
from gogpu._ops.conv2d import conv2d
from gogpu._ops.layer_norm import layer_norm
from gogpu._ops.matmul import linear, matmul
from gogpu._ops.similarity import similarity
from gogpu._ops.softmax import softmax
from gogpu._ops.sum import sum
from gogpu._ops.topk import TopK, topk
from gogpu._ops.transpose import transpose
from gogpu._streams import Event, Stream
from gogpu._version import VERSION

__version__ = VERSION

__all__ = [
    "Accuracy",
    "AccuracyMonitor",
    "AccuracyRecord",
    "AccuracyTrend",
    "Array",
    "BaselineCheck",
    "Baselines",
    "Case",
    "Ceilings",
    "Check",
    "Comparison",
    "Comparisons",
    "CompileError",
    "Counters",
    "CudaError",
    "Device",
    "Encoder",
    "Error",
    "Event",
    "Explanation",
    "Findings",
    "ForkError",
    "Kernel",
    "MemoryStats",
    "NoDeviceError",
    "Occupancy",
    "OutOfMemoryError",
    "Profile",
    "Resources",
    "Status",
    "Stream",
    "Sweep",
    "Timing",
    "TopK",
    "Tuning",
    "accuracy",
    "asarray",
    "attention",
    "axpy",
    "bench",
    "ceilings",
    "check",
    "compare",
    "conv2d",
    "copy",
    "counters",
    "devices",
    "empty",
    "empty_cache",
    "graph",
    "images",
    "layer_norm",
    "linear",
    "load_ipython_extension",
    "matmul",
    "memory_stats",
    "nvtx_range",
    "pinned_empty",
    "profile",
    "recommend",
    "roofline",
    "sanitize",
    "search",
    "similarity",
    "softmax",
    "source",
    "sum",
    "sweep",
    "synchronize",
    "topk",
    "transpose",
    "tune",
    "variants",
    "zeros",
]

# Tracebacks and pickles then use the public names, which stay when private modules move.
for _name in __all__:
    if callable(globals()[_name]):
        globals()[_name].__module__ = __name__
del _name

if _typing.TYPE_CHECKING:
    from gogpu import distributed as distributed
    from gogpu import ray as ray
    from gogpu import torch as torch
else:

    def __getattr__(name: str) -> _typing.Any:
        if name not in ("distributed", "ray", "torch"):
            raise AttributeError(f"module 'gogpu' has no attribute {name!r}")
        return _importlib.import_module(f"gogpu.{name}")
