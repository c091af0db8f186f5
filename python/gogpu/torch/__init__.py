"""gogpu's ops, and your own kernels, as torch ops: with gradients, autocast, `torch.compile` and CUDA graphs."""

try:
    import torch as _torch
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise ModuleNotFoundError("gogpu.torch needs torch 2.5 or later: pip install torch", name="torch") from None

if tuple(map(int, _torch.__version__.split(".")[:2])) < (2, 5):
    raise ImportError(f"gogpu.torch needs torch 2.5 or later, but found {_torch.__version__}")

from gogpu.torch._aggregate import aggregate
from gogpu.torch._conv2d import conv2d
from gogpu.torch._geometry import from_hyperboloid, lorentz_distance, ontology_penalty, to_hyperboloid
from gogpu.torch._matmul import linear, matmul
from gogpu.torch._memory import axpy, copy, sum, transpose
from gogpu.torch._rows import layer_norm, softmax
from gogpu.torch._user import op

__all__ = [
    "aggregate",
    "axpy",
    "conv2d",
    "copy",
    "from_hyperboloid",
    "layer_norm",
    "linear",
    "lorentz_distance",
    "matmul",
    "ontology_penalty",
    "op",
    "softmax",
    "sum",
    "to_hyperboloid",
    "transpose",
]
