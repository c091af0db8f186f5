"""gogpu.torch.op: a user's functions as a torch op."""

from __future__ import annotations

import functools
import re
import uuid
import weakref
from typing import Any, Literal

import torch
from torch import Tensor

from gogpu._kernel import Kernel
from gogpu.torch._arguments import autocast_dtype, cast
from gogpu.torch._form import Form, Functions
from gogpu.torch._library import Function, autograd_function, define, needs_gradient, untraced

_KINDS = {int: "SymInt", torch.SymInt: "SymInt", float: "float", torch.SymFloat: "float"}
_OPS: weakref.WeakValueDictionary[str, Op] = weakref.WeakValueDictionary()


def _in_graph(key: str, /, *args: Any, **kwargs: Any) -> Any:
    """Dynamo puts this in its graph unread. The next stage runs it, and sees only the ops that it calls."""
    return _OPS[key].call(args, kwargs)


def _save(ctx: Any, form: Form, values: tuple[Any, ...], results: Any) -> None:
    ctx.form, ctx.numbers = form, [None if isinstance(x, Tensor) else x for x in values]
    kept = results if form.functions.wants_output else ()
    ctx.save_for_backward(*[x if isinstance(x, Tensor) else None for x in values], *kept)


def _refuse(ctx: Any, *_: Any) -> None:
    raise NotImplementedError(f"{ctx.label} has no second derivative, since autograd cannot see into its backward")


def _tie(ctx: Any, label: str, gradients: list[Tensor], *_: Any) -> tuple[Tensor, ...]:
    ctx.label = label
    return tuple(x.detach() for x in gradients)


# torch's once_differentiable would let the second derivative be zero whenever the incoming gradient is a constant.
_Final = autograd_function("GogpuFirstDerivative", _tie, _refuse)


def _backward(ctx: Any, run: Function, needs: tuple[bool, ...], grads: tuple[Tensor, ...]) -> list[Tensor | None]:
    saved, count = ctx.saved_tensors, len(needs)
    values = [number if x is None else x for x, number in zip(saved, ctx.numbers, strict=False)]
    if torch.is_grad_enabled():
        with torch.no_grad():
            found = run(list(grads), list(saved[count:]), list(needs), *values)
        found = _Final.apply(ctx.form.functions.name, found, *grads, *saved)
    else:
        found = run(list(grads), list(saved[count:]), list(needs), *values)
    each = iter(found)
    return [next(each) if needed else None for needed in needs]


def _eager_forward(ctx: Any, form: Form, *tensors: Tensor) -> tuple[Tensor, ...]:
    results = form.forward(*tensors)
    _save(ctx, form, tensors, results)
    return tuple(results)


def _eager_backward(ctx: Any, *grads: Tensor) -> tuple[Any, ...]:
    return None, *_backward(ctx, ctx.form.backward, ctx.needs_input_grad[1:], grads)


def _register(name: str, form: Form, kinds: list[str]) -> Function:
    """The backward pass launches kernels too, and so is an op of its own."""
    parameters = ", ".join(f"{kind} arg{i}" for i, kind in enumerate(kinds))
    backward = define(
        f"{name}_backward(Tensor[] grads, Tensor[] results, bool[] needs, {parameters}) -> Tensor[]",
        form.backward,
        lambda grads, results, needs, *values: [x.new_empty(x.shape) for x, n in zip(values, needs, strict=True) if n],
    )
    return define(
        f"{name}({parameters}) -> Tensor[]",
        form.forward_as_promised,
        form.fake,
        lambda ctx, results, *values: _save(ctx, form, values, results),
        lambda ctx, *grads: _backward(ctx, backward, ctx.needs_input_grad, grads),
    )


class Op:
    """Calls a user's functions directly, or as torch.library ops that it registers for each form of call it traces."""

    def __init__(self, forward: Function, backward: Function | None, fake: Function | None, autocast: Any) -> None:
        self._functions, self._autocast = Functions(forward, backward, fake), autocast
        word = re.sub(r"[^A-Za-z0-9]+", "_", self._functions.name).strip("_")
        # Inductor's cache knows an op by its name alone. A name used again would bring back code for old shapes.
        self.key = f"user_{word}_{uuid.uuid4().hex[:12]}".replace("__", "_")
        self._apply = autograd_function(word.title().replace("_", ""), _eager_forward, _eager_backward).apply
        self._registered: dict[Any, tuple[Form, Function]] = {}
        _OPS[self.key] = self
        torch.compiler.allow_in_graph(_in_graph)  # not at import, since it loads the whole compiler

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        form = Form(self._functions, args, kwargs)
        if self._autocast is not None and torch._C._is_any_autocast_enabled():
            form.leaves = [self._cast(x) if isinstance(x, Tensor) else x for x in form.leaves]
        if untraced(form.leaves):
            tensors = form.take(Tensor)
            results = (
                self._apply(form, *tensors) if needs_gradient(self._functions.name, tensors) else form.forward(*tensors)
            )
        else:
            values = form.take((Tensor, *_KINDS))
            kinds = [next((kind for of, kind in _KINDS.items() if isinstance(x, of)), "Tensor") for x in values]
            if (key := (form.key(), *kinds)) not in self._registered:
                self._registered[key] = form, _register(f"{self.key}_{len(self._registered)}", form, kinds)
            form, call = self._registered[key]
            results = call(*values)
        return results[0] if form.single and len(results) == 1 else tuple(results)

    def _cast(self, x: Tensor) -> Any:
        narrow = autocast_dtype(x)
        return cast(x, narrow and (narrow if self._autocast == "narrow" else self._autocast))

    def __reduce__(self) -> tuple[Any, ...]:
        functions = self._functions
        return Op, (functions.forward, functions.backward, functions.fake, self._autocast)


def op(
    forward: Function,
    *,
    backward: Function | None = None,
    fake: Function | None = None,
    autocast: torch.dtype | Literal["narrow"] | None = torch.float32,
) -> Function:
    """Makes a torch op of a function that launches your kernels, for autograd, autocast and `torch.compile`.

    `forward(*args)` gets contiguous tensors, leaves them unchanged, and returns a tensor or a tuple of them.
    `backward(grad, *args)` gets a gradient for each result, then the same arguments, and returns a gradient for each
    tensor among them. If it has a parameter named `output`, that gets what forward returned.
    `fake(*args)` returns empty tensors like forward's. By default forward itself is run, without its `Kernel` launches.
    Inside an autocast region, floating tensors are cast to `autocast`: a dtype, "narrow" for the region's, or None.
    """
    for role, fn in (("forward", forward), ("backward", backward), ("fake", fake)):
        if isinstance(fn, Kernel):
            raise TypeError(f"op: expected a function for {role} that makes the result and launches, got a bare Kernel")
        if not callable(fn) and (fn is not None or role == "forward"):
            raise TypeError(f"op: expected a function for {role}, got {type(fn).__name__}")
    if autocast not in (None, "narrow", torch.float32, torch.float16, torch.bfloat16):
        raise ValueError(
            f'op: expected autocast to be torch.float32, float16, bfloat16, "narrow" or None, got {autocast!r}'
        )
    made = Op(forward, backward, fake, autocast)

    def call(*args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_dynamo_compiling():
            return _in_graph(made.key, *args, **kwargs)
        return made.call(args, kwargs)

    # Dynamo compiles one code object at most eight times, which the ninth run of a notebook's cell would exceed.
    call.__code__ = call.__code__.replace(co_name=made.key)
    return functools.update_wrapper(call, forward, updated=())
