"""Registers a function with torch.library, and calls it by the shortest way that loses nothing.

Each crossing from torch's dispatcher into Python costs more than a launch, and `torch.library.custom_op` makes several.
So a call on ordinary tensors that nothing is tracing goes straight to the function, or to its autograd.Function.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad, profiler
from torch.utils import _python_dispatch

from gogpu._ops import workspace

Function = Callable[..., Any]

_C = torch._C
_LIBRARY = torch.library.Library("gogpu", "FRAGMENT")
_ORDINARY = frozenset([Tensor, torch.nn.Parameter])
_SIMPLE = frozenset([type(None), bool, int, float, str])  # for which isinstance would take several times as long


def untraced(args: Sequence[Any]) -> bool:
    """Whether the tensors hold data, and no mode or transform needs to see the call."""
    for x in args:
        if x.is_meta if type(x) in _ORDINARY else type(x) not in _SIMPLE and isinstance(x, Tensor):
            return False
    return not (
        _C._len_torch_dispatch_stack()
        or _python_dispatch.is_in_torch_dispatch_mode()  # for the modes that run before dispatch
        or _C._are_functorch_transforms_active()
        or _C._get_tracing_state()
    )


def direct(args: Sequence[Any]) -> bool:
    """Whether a call can skip torch's dispatcher."""
    return not (torch.compiler.is_compiling() or profiler._is_profiler_enabled) and untraced(args)


def needs_gradient(name: str, args: Sequence[Any]) -> bool:
    """Also refuses the kinds of gradient that would be lost."""
    if forward_ad._current_level >= 0 and any(
        forward_ad.unpack_dual(x).tangent is not None for x in args if isinstance(x, Tensor)
    ):
        raise NotImplementedError(f"{name} has no forward-mode gradient: use backward() or torch.autograd.grad")
    if not torch.is_grad_enabled():
        return False
    for x in args:
        if getattr(x, "requires_grad", False):
            break
    else:
        return False
    if _C._are_functorch_transforms_active():
        raise NotImplementedError(f"{name} has no gradient under torch.func: use backward() or torch.autograd.grad")
    return True


def autograd_function(name: str, forward: Function, backward: Function) -> Any:
    """The name shows in a result's grad_fn."""
    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type(name, (torch.autograd.Function,), methods)


def define(
    schema: str, run: Function, fake: Function, save: Function | None = None, backward: Function | None = None
) -> Function:
    """Registers gogpu::name, and returns a function that calls it with positional arguments.

    `run` and `fake` give new, contiguous tensors. `save(ctx, result, *args)` keeps what `backward(ctx, *grads)` needs,
    which may leave out trailing Nones. Without one, asking for the gradient raises.
    """
    name, listed = schema.partition("(")[0], schema.endswith("[]")
    _LIBRARY.define(schema, tags=[torch.Tag.pt2_compliant_tag])
    _LIBRARY.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"gogpu::{name}", fake, lib=_LIBRARY)
    overload = getattr(torch.ops.gogpu, name).default

    def below_autograd(*args: Any) -> Any:
        if untraced(args):
            return run(*args)
        with _C._AutoDispatchBelowAutograd():
            return overload(*args)

    def forward(ctx: Any, *args: Any) -> Any:
        result = below_autograd(*args)
        if save is not None:
            save(ctx, result, *args)
        return tuple(result) if listed else result

    def gradients(ctx: Any, *grads: Any) -> Any:
        if backward is None:
            raise NotImplementedError(f"gogpu.torch.{name.partition('_backward')[0]} has no second derivative")
        found = backward(ctx, *grads)
        return *found, *[None] * (len(ctx.needs_input_grad) - len(found))

    apply = autograd_function(f"Gogpu{name.title().replace('_', '')}", forward, gradients).apply

    def with_autograd(*args: Any) -> Any:
        return apply(*args) if needs_gradient(name, args) else below_autograd(*args)

    _LIBRARY.impl(name, with_autograd, "Autograd")

    def call(*args: Any) -> Any:
        if not direct(args):
            return overload(*args)
        return apply(*args) if needs_gradient(name, args) else run(*args)

    return call


def run_into(out: Tensor, call: Any, first: Tensor, second: Tensor | None, *options: Any) -> Tensor:
    """Runs one of the Go ops in pybind/gradients.go."""
    if needed := call(first, second, out, None, *options):
        call(first, second, out, workspace(first, needed), *options)
    return out


def like_first(x: Tensor, *_: Any) -> Tensor:
    """The shape function of most ops."""
    return x.new_empty(x.shape)
