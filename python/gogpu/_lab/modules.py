"""What the lab needs of callables that are nn.Modules."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any


@dataclasses.dataclass
class Wrapper:
    """A callable of the lab's own around the caller's, which may be a module."""

    fn: Any


def is_module(fn: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(fn, torch.nn.Module)


def _parts(fn: Any) -> list[Any]:
    return list(fn.modules()) if is_module(fn) else []


def _plain(tensors: Iterable[Any]) -> list[Any]:
    """Those that are dense and hold values, unlike a lazy module's."""
    torch = sys.modules["torch"]
    plain = (x for x in tensors if type(x) in (torch.Tensor, torch.nn.Parameter))
    return [x for x in plain if x.layout == torch.strided and not (x.is_meta or x.is_quantized)]


def parameters_of(fn: Any) -> dict[str, Any]:
    """By the names that they have whether or not the module is compiled."""
    return {name.replace("_orig_mod.", ""): x for name, x in fn.named_parameters()} if is_module(fn) else {}


def weights_of(fn: Any) -> list[Any]:
    """The tensors that each call reads whole, which leaves out embedding tables."""
    parts = [part for part in _parts(fn) if not hasattr(part, "num_embeddings")]
    return [x for part in parts for x in _plain([*part.parameters(recurse=False), *part.buffers(recurse=False)])]


@contextmanager
def buffers_kept(callables: Iterable[Any]) -> Iterator[None]:
    """Undoes what the lab's calls do to the caller's modules, such as to a batch norm's running statistics."""
    buffers = [x for fn in callables for part in _parts(fn) for x in _plain(part.buffers(recurse=False))]
    saved = [(x, x.detach().clone()) for x in buffers if not x.is_inference() and 0 not in x.stride()]
    try:
        yield
    finally:
        for x, before in saved:
            if x.shape != before.shape:
                x.data = before
            elif not x.equal(before):
                x.detach().copy_(before)
