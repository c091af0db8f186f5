"""gogpu: a GPU kernel lab for PyTorch users.

Importing it starts neither Go nor CUDA, and does not import torch.
"""

from gogpu import images
from gogpu._array import Array
from gogpu._devices import Device, Status, devices, nvtx_range, synchronize
from gogpu._errors import CompileError, CudaError, Error, ForkError, NoDeviceError, OutOfMemoryError
from gogpu._kernel import Kernel, Occupancy, Resources
from gogpu._lab.accuracy import Accuracy, accuracy
from gogpu._lab.baselines import BaselineCheck, Baselines
from gogpu._lab.bench import Timing, bench
from gogpu._lab.case import Case
from gogpu._lab.ceilings import Ceilings, ceilings
from gogpu._lab.check import Check, check
from gogpu._lab.compare import Comparison, Comparisons, compare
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
from gogpu._ops.conv2d import conv2d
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
    "Tuning",
    "accuracy",
    "asarray",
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
    "images",
    "load_ipython_extension",
    "memory_stats",
    "nvtx_range",
    "pinned_empty",
    "profile",
    "roofline",
    "sanitize",
    "source",
    "sweep",
    "synchronize",
    "tune",
    "variants",
    "zeros",
]

# Tracebacks and pickles then use the public names, which stay when private modules move.
for _name in __all__:
    if callable(globals()[_name]):
        globals()[_name].__module__ = __name__
del _name
