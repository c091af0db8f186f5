"""Calls a user's functions, and holds what they give to the rules of a torch op."""

from __future__ import annotations

import inspect
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree

from gogpu._kernel import shapes_only
from gogpu.torch._library import Function

_CONTAINERS = (tuple, list, dict)
_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def _signature(fn: Function | None) -> inspect.Signature:
    try:
        return inspect.signature(fn)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return inspect.signature(lambda *args, **kwargs: None)


def _describe(x: Any) -> str:
    return (
        f"{x.dtype} of shape {tuple(x.shape)}" if isinstance(x, Tensor) else "None" if x is None else type(x).__name__
    )


def _version(x: Tensor) -> int:
    return 0 if x.is_inference() else x._version


def _own(results: Sequence[Tensor], given: list[Tensor]) -> list[Tensor]:
    """An op's results are dense and share no memory, which the compiler relies on when it reuses buffers."""
    owned: list[Tensor] = []
    for x in results:
        shared = False
        for other in given + owned:
            shared = shared or torch._C._is_alias_of(x, other)
        if shared or not x.is_contiguous() or x.storage_offset():
            x = x.clone(memory_format=torch.contiguous_format)
        owned.append(x if x._base is None else x.detach())  # autograd forbids changing a Function's views in place
    return owned


def _dicts(tree: Any) -> Iterator[dict[Any, Any]]:
    if isinstance(tree, dict):
        yield tree
    if isinstance(tree, _CONTAINERS):
        for item in tree.values() if isinstance(tree, dict) else tree:
            yield from _dicts(item)


def _in_order(name: str, gradients: Any, given: Iterator[dict[Any, Any]]) -> Any:
    """Turns each dict into a list, in the order of the next dict among the arguments that has its keys."""
    if isinstance(gradients, dict):
        if (model := next((each for each in given if gradients.keys() <= each.keys()), None)) is None:
            raise ValueError(
                f"{name}: backward returned a dict with the keys {list(gradients)}, which matches no dict among the "
                "arguments: return the gradients in the arguments' order"
            )
        gradients = [gradients[key] for key in model if key in gradients]
    return [_in_order(name, each, given) for each in gradients] if isinstance(gradients, (tuple, list)) else gradients


class Functions:
    """What the user gave."""

    def __init__(self, forward: Function, backward: Function | None, fake: Function | None) -> None:
        self.forward, self.backward, self.fake = forward, backward, fake
        self.name: str = getattr(forward, "__name__", type(forward).__name__)
        self.signature = _signature(forward)
        parameters = self.signature.parameters
        self.positional = [name for name, p in parameters.items() if p.kind in _POSITIONAL]
        self.keyword_defaults = any(p.kind == p.KEYWORD_ONLY for p in parameters.values())
        self.wants_output = "output" in _signature(backward).parameters and "output" not in parameters


class Form:
    """A call, less the values that change from one to the next. Those are passed to each method."""

    def __init__(self, functions: Functions, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if kwargs or functions.keyword_defaults or len(args) != len(functions.positional):
            try:
                bound = functions.signature.bind(*args, **kwargs)
            except TypeError as error:
                raise TypeError(f"{functions.name}: {error}") from None
            bound.apply_defaults()
            args, kwargs = bound.args, bound.kwargs
        self.functions, self.count, self.keywords = functions, len(args), tuple(kwargs)
        self.leaves, self.tree = [*args, *kwargs.values()], None
        for x in self.leaves:
            if type(x) is not Tensor and isinstance(x, _CONTAINERS):
                self.leaves, self.tree = _pytree.tree_flatten(self.leaves)
                break
        self.places: list[int] = []
        self.recording = torch.is_grad_enabled()
        self.single, self.fake_checked = True, functions.fake is None

    def take(self, types: Any) -> list[Any]:
        """Takes out the leaves of these types. A bool stays, since it may decide the number of results."""
        leaves, values, has_tensor = self.leaves, [], False
        for place, x in enumerate(leaves):
            if isinstance(x, types) and type(x) is not bool:
                self.places.append(place)
                values.append(x)
                leaves[place], has_tensor = None, has_tensor or isinstance(x, Tensor)
        if not has_tensor:
            raise TypeError(f"{self.functions.name}: expected at least one torch tensor among the arguments")
        return values

    def key(self) -> tuple[Any, ...]:
        constants = tuple((type(x), x if isinstance(x, Hashable) else id(x)) for x in self.leaves)
        return self.count, self.keywords, repr(self.tree), tuple(self.places), constants, self.recording

    def _arguments(self, values: Sequence[Any]) -> list[Any]:
        leaves = self.leaves.copy()
        for i, place in enumerate(self.places):
            leaves[place] = values[i]
        return leaves if self.tree is None else _pytree.tree_unflatten(leaves, self.tree)

    def _owners(self) -> list[int]:
        """For each value, the place of the argument that holds it."""
        marked = self._arguments([...] * len(self.places))
        return [place for place, argument in enumerate(marked) for x in _pytree.tree_leaves(argument) if x is ...]

    def _name(self, value: int) -> str:
        place, names = self._owners()[value], self.functions.positional
        if place >= self.count:
            return self.keywords[place - self.count]
        return names[place] if place < len(names) else f"argument {place}"

    def _call(
        self, role: str, fn: Function, values: Sequence[Any], grads: Sequence[Tensor] = (), **kwargs: Any
    ) -> tuple[Any, list[Tensor]]:
        """What the function returned, and the tensors that it was given."""
        values, tensors = list(values), list(grads)
        for i, x in enumerate(values):
            if isinstance(x, Tensor):
                values[i] = x = (x.detach() if x.requires_grad else x).contiguous()
                tensors.append(x)
        args = self._arguments(values)
        if self.keywords:
            kwargs.update(zip(self.keywords, args[self.count :], strict=True))
            del args[self.count :]
        before = list(map(_version, tensors))
        try:
            if torch._C._is_any_autocast_enabled():
                with torch._C._DisableAutocast():
                    returned = fn(*grads, *args, **kwargs)
            else:
                returned = fn(*grads, *args, **kwargs)
        except TypeError as error:
            if error.__traceback__ is None or error.__traceback__.tb_next is not None or role == "forward":
                raise
            takes = f"{len(grads)} gradient{'s' * (len(grads) > 1)}, then " * bool(grads)
            raise TypeError(
                f"{self.functions.name}: {role} must take {takes}forward's arguments "
                f"{self.functions.signature}: {error}"
            ) from None
        if (after := list(map(_version, tensors))) != before:
            written = next(x for x, old, new in zip(tensors, before, after, strict=True) if old != new)
            name = next((self._name(i) for i, x in enumerate(values) if x is written), "its gradient")
            raise ValueError(
                f"{self.functions.name}: {role} wrote to {name}, or gave it to a kernel's pointer that is not const. "
                "An op must leave its arguments as they are: declare the pointer const, or work on a clone()"
            )
        return returned, tensors

    def _results(self, role: str, returned: Any) -> Sequence[Tensor]:
        self.single = isinstance(returned, Tensor)
        if self.single:
            return [returned]
        results = returned if isinstance(returned, (tuple, list)) else [returned]
        if not results or not all(isinstance(x, Tensor) for x in results):
            got = ", ".join(map(_describe, results)) or "nothing"
            raise TypeError(f"{self.functions.name}: expected {role} to return a tensor or a tuple of them, got {got}")
        return results

    def forward(self, *values: Any) -> list[Tensor]:
        # With autograd on, a tensor that forward reaches by itself and that needs a gradient gives itself away.
        was_recording = torch.is_grad_enabled()
        torch._C._set_grad_enabled(self.recording)  # the context manager would cost a quarter of a launch
        try:
            returned, given = self._call("forward", self.functions.forward, values)
        finally:
            torch._C._set_grad_enabled(was_recording)
        results = self._results("forward", returned)
        if self.recording and True in [x.requires_grad for x in results]:
            raise ValueError(
                f"{self.functions.name}: forward uses a tensor that needs a gradient and is not among its arguments, "
                "so that gradient would be lost: pass it as an argument, or detach() it"
            )
        return _own(results, given)

    def forward_as_promised(self, *values: Any) -> list[Tensor]:
        """Compiled code trusts the user's fake, so the first real results are held against it."""
        results = self.forward(*values)
        if not self.fake_checked:
            try:
                promised = self.fake(*[x.to("meta") if isinstance(x, Tensor) else x for x in values])
            except Exception:  # it needs the compiler's context, as for sizes that depend on the data
                promised = results
            ours, theirs = (", ".join(map(_describe, each)) for each in (results, promised))
            if ours != theirs:
                raise ValueError(f"{self.functions.name}: forward returned {ours}, but fake returned {theirs}")
            self.fake_checked = True
        return results

    def fake(self, *values: Any) -> list[Tensor]:
        functions, token = self.functions, shapes_only.set(True)
        try:
            returned, _ = self._call(
                "fake" if functions.fake else "forward", functions.fake or functions.forward, values
            )
        except Exception as error:
            if functions.fake is not None:
                raise
            raise RuntimeError(
                f"{functions.name}: forward failed on tensors without data, so the shapes of its results are unknown. "
                f"If it needs data, give gogpu.torch.op a fake=. The failure: {type(error).__name__}: {error}"
            ) from error
        finally:
            shapes_only.reset(token)
        return [x.new_empty(x.shape) for x in self._results("fake" if functions.fake else "forward", returned)]

    def backward(self, grads: list[Tensor], results: list[Tensor], needs: list[bool], *values: Any) -> list[Tensor]:
        """The gradients that are needed."""
        name, backward = self.functions.name, self.functions.backward
        if backward is None:
            raise NotImplementedError(
                f"{name} has no gradient for {self._name(list(needs).index(True))}: give gogpu.torch.op a backward="
            )
        output = {"output": results[0] if self.single else tuple(results)} if results else {}
        returned, given = self._call("backward", backward, values, [x.contiguous() for x in grads], **output)
        found = []
        for i, (x, gradient) in enumerate(zip(values, self._matched(returned, values), strict=True)):
            if not needs[i]:
                continue
            if not isinstance(gradient, Tensor):
                raise TypeError(
                    f"{name}: backward returned {_describe(gradient)} for {self._name(i)}, which needs a gradient: "
                    "return a tensor, or detach() that argument"
                )
            if gradient.shape != x.shape or gradient.device != x.device:
                raise ValueError(
                    f"{name}: backward returned a gradient of shape {tuple(gradient.shape)} on {gradient.device} "
                    f"for {self._name(i)}, which has shape {tuple(x.shape)} on {x.device}"
                )
            found.append(gradient if gradient.dtype == x.dtype else gradient.to(x.dtype))
        return _own(found, [*given, *results])

    def _matched(self, returned: Any, values: Sequence[Any]) -> list[Any]:
        """A gradient for each value. backward may give one for each tensor, or one for each argument, as in torch."""
        listed = list(returned) if isinstance(returned, (tuple, list)) else [returned]
        flat = listed
        if self.tree is not None or isinstance(returned, dict):
            listed = _in_order(self.functions.name, listed, _dicts(self._arguments(values)))
            flat = _pytree.tree_leaves(listed)
        tensors = [i for i, x in enumerate(values) if isinstance(x, Tensor)]
        if len(flat) != len(tensors):
            owners = self._owners()
            holders = [owners[i] for i in tensors]
            spare = [x for place, x in enumerate(listed) if place not in holders]
            by_argument = holders[-1] < len(listed) <= self.count + len(self.keywords) and all(x is None for x in spare)
            flat = _pytree.tree_leaves([x for place, x in enumerate(listed) if place in holders]) if by_argument else []
        if len(flat) != len(tensors):
            raise ValueError(
                f"{self.functions.name}: expected backward to return a gradient for each of "
                f"{', '.join(map(self._name, tensors))}, got {len(listed)} value{'s' * (len(listed) != 1)}"
            )
        each = iter(flat)
        return [next(each) if isinstance(x, Tensor) else None for x in values]
