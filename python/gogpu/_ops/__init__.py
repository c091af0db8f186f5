"""The built-in ops, one module each, and their ladders."""

from __future__ import annotations

from typing import Any

from gogpu._native import core
from gogpu._placement import Placement


def variants(op: str) -> list[str]:
    """The names of an op's rungs, from the plainest to the fastest. Each can be passed as `variant=`."""
    return core.variants(op)


def source(op: str, variant: str) -> str:
    """A rung's CUDA, ready for `gogpu.Kernel`. Its first lines say how to launch it."""
    return core.variant_source(op, variant)


def workspace(tensor: Any, size: int, where: Placement = None) -> Any:
    """Scratch memory from torch's allocator, which keeps side streams and CUDA graphs safe."""
    import torch

    memory = torch.empty(size, dtype=torch.uint8, device=tensor.device)
    # Outside a capture, the C layer holds it until the chosen stream is done. Inside one, only torch can.
    if where and len(where) == 3 and where[2] > 2 and torch.cuda.is_current_stream_capturing():
        memory.record_stream(torch.cuda.ExternalStream(where[2], tensor.device))
    return memory
