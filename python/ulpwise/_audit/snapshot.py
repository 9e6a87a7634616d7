"""All that a call can reach, as it was before the call.

A reference runs after the call that it judges. It must see the same state, and leave no trace on
the model: not on a buffer, a cache or a counter.
"""

import collections
import contextlib
import functools
import operator
import re
import types
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import torch

from .._functions.scope import global_names, is_library
from .._functions.trees import NamedArguments
from .unseen import is_plain

_ABSENT = object()


class _Attribute(NamedTuple):
    """One that is in no dict: a slot, or what a closure's cell holds."""

    owner: Any
    name: str


class _Global(NamedTuple):
    scope: dict[str, Any]
    name: str


def _contents(holder: Any) -> list[Any]:
    """A shallow copy."""
    if isinstance(holder, _Global):
        return [holder.scope.get(holder.name, _ABSENT)]
    if isinstance(holder, _Attribute):
        with contextlib.suppress(AttributeError, ValueError):
            return [getattr(*holder)]
        return [_ABSENT]
    return [x for item in holder.items() for x in item] if isinstance(holder, dict) else [*holder]


def _are_same(these: Sequence[Any], those: Sequence[Any]) -> bool:
    return len(these) == len(those) and all(map(operator.is_, these, those))


def _fill(holder: Any, contents: list[Any]) -> None:
    if _are_same(_contents(holder), contents):
        return
    if isinstance(holder, _Global):
        holder.scope[holder.name] = contents[0]
        if contents[0] is _ABSENT:
            del holder.scope[holder.name]
    elif isinstance(holder, _Attribute):
        object.__setattr__(*holder, contents[0])
        if contents[0] is _ABSENT:
            object.__delattr__(*holder)
    elif isinstance(holder, dict):
        holder.clear()
        for key, value in zip(contents[::2], contents[1::2], strict=True):
            holder[key] = value
    else:
        holder.clear()
        (holder.update if isinstance(holder, set) else holder.extend)(contents)


class Reach:
    """The tensors that a call can reach, by name, and all that holds them."""

    def __init__(self, arguments: dict[str, Any], subject: Any) -> None:
        self.live: dict[str, Any] = {}
        self._names: dict[int, str] = {}
        self._holders: list[tuple[Any, list[Any]]] = []
        self._seen: dict[Any, Any] = {}
        self._hooks: list[tuple[str, Any]] = []
        self._walk(arguments.items(), takes_tensors=True)
        self.in_arguments = set(self.live)
        self._walk([("", subject)], takes_tensors=True)

    def name_of(self, tensor: Any) -> str | None:
        return self._names.get(id(tensor))

    def _walk(self, roots: Iterable[tuple[str, Any]], takes_tensors: bool) -> None:
        pending = collections.deque(roots)
        while pending:
            name, thing = pending.popleft()
            if isinstance(thing, str | int | float | None) or id(thing) in self._seen:
                continue
            self._seen[id(thing)] = thing
            if not isinstance(thing, torch.Tensor):
                pending += self._parts_of(name, thing, takes_tensors)
            elif takes_tensors and is_plain(thing):
                name = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_") or "tensor"
                while name in self.live or re.fullmatch(r"y\d*", name):  # Those are the outputs.
                    name += "_"
                self.live[name], self._names[id(thing)] = thing, name

    def _keep(self, holder: Any) -> list[Any]:
        self._holders.append((holder, _contents(holder)))
        return self._holders[-1][1]

    def _parts_of(self, name: str, thing: Any, defers_hooks: bool) -> Iterator[tuple[str, Any]]:
        if isinstance(thing, dict):
            self._keep(thing)
            for key, value in thing.items():
                key = key if isinstance(key, str | int) else ""
                if defers_hooks and str(key).endswith("_hooks"):
                    self._hooks.append(("", value))
                else:
                    is_registry = key in ("_parameters", "_buffers", "_modules", "_orig_mod")
                    yield name if is_registry else f"{name}_{key}", value
        elif isinstance(thing, tuple | list | set | collections.deque):
            parts = thing if isinstance(thing, tuple) else self._keep(thing)
            yield from ((f"{name}{i}", part) for i, part in enumerate(parts))
        elif isinstance(thing, types.MethodType):
            yield from ((name, thing.__self__), ("", thing.__func__))
        elif isinstance(thing, functools.partial):
            yield from ((name, part) for part in (thing.func, thing.args, thing.keywords))
        elif isinstance(thing, types.FunctionType):
            yield from self._parts_of_function(thing)
        if isinstance(thing, torch.nn.Module):
            yield "", type(thing).forward
        has_state = isinstance(
            thing, torch.nn.Module | torch.optim.Optimizer | types.SimpleNamespace
        ) or not (isinstance(thing, type) or is_library(type(thing).__module__))
        if has_state and isinstance(getattr(thing, "__dict__", None), dict):
            yield name, vars(thing)
        for slot in vars(type(thing)).values() if has_state else ():
            if isinstance(slot, types.MemberDescriptorType):
                yield f"{name}_{slot.__name__}", self._keep(_Attribute(thing, slot.__name__))[0]

    def _parts_of_function(self, function: Any) -> Iterator[tuple[str, Any]]:
        if (inner := getattr(function, "__wrapped__", None)) is not None:
            yield "", inner
        code, scope = function.__code__, function.__globals__
        if is_library(scope.get("__name__")):
            return
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            yield name, self._keep(_Attribute(cell, "cell_contents"))[0]
        for name in global_names(code):
            yield name, self._keep(_Global(scope, name))[0]
        yield "default", self._keep(_Attribute(function, "__defaults__"))[0]
        yield "", function.__kwdefaults__


class Snapshot(Reach):
    def __init__(self, arguments: dict[str, Any], subject: Any, reference: Any) -> None:
        """It copies no tensor that only a hook or the reference's closure leads to."""
        super().__init__(arguments, subject)
        self._walk([("reference", reference)], isinstance(reference, torch.nn.Module))
        self._walk(self._hooks, takes_tensors=False)
        with torch.inference_mode(False):
            self.before = NamedArguments(self.live, positional=0).copied().values

    @contextlib.contextmanager
    def rewound(self, tensors: dict[str, Any]) -> Iterator[Callable[[Any], Any]]:
        """With `tensors` in the places of the model's. It gives what maps arguments likewise."""

        def replaced(thing: Any) -> Any:
            if not isinstance(thing, tuple):
                return tensors.get(self._names.get(id(thing), ""), thing)
            parts = [replaced(part) for part in thing]
            return thing if _are_same(parts, thing) else getattr(thing, "_make", type(thing))(parts)

        now = [(holder, _contents(holder)) for holder, _ in self._holders]
        try:
            for holder, contents in self._holders:
                _fill(holder, [replaced(each) for each in contents])
            yield replaced
        finally:
            for holder, contents in now:
                _fill(holder, contents)
