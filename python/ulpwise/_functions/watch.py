"""Sees which bytes of some tensors a call changes, and puts them back."""

from collections.abc import Iterable
from typing import Any

import torch

from .. import _core
from .._trace import storage_key
from .._windows import Window
from .storage import blank_flags, bytes_behind, is_mostly_unused, windows_around
from .trees import layout_of

Fault = tuple[str, str]  # The name of a cause, and a sentence of evidence.

_MOST_LISTED = 1 << 22
_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def bits_of(x: Any) -> Any:
    return x.detach().resolve_neg().view(_INTEGERS[x.element_size()])


def same_bits(a: Any, b: Any) -> bool:
    return bool(a.dtype == b.dtype and torch.equal(bits_of(a), bits_of(b).to(a.device)))


def _part(per_byte: Any, x: Any) -> Any:
    """With a last axis for the bytes of an element."""
    size = x.element_size()
    strides = [*(stride * size for stride in x.stride()), 1]
    return per_byte.as_strided([*x.shape, size], strides, x.storage_offset() * size)


def overlap(a: Any, b: Any) -> bool:
    if storage_key(a) != storage_key(b):
        return False
    marks = blank_flags([a, b])
    _part(marks, a).fill_(True)
    return bool(_part(marks, b).any())


def elements_text(name: str, flags: Any) -> str:
    """The flagged elements of a tensor, by their edges."""
    if flags.numel() > _MOST_LISTED:
        return f"{int(flags.sum())} elements of {name}, from {flags.nonzero()[0].tolist()} on"
    return _core.elements_text(name, list(flags.shape), flags.flatten().nonzero()[:, 0].tolist())


def _advice(name: str) -> str:
    return f"if that is meant, pass overwrites=['{name}']"


def changed_input(name: str, changes: Any) -> Fault | None:
    if not changes.any():
        return None
    place = elements_text(name, changes)
    return "input-changed", f"it writes to {place}, and the reference does not; {_advice(name)}"


def _write_outside(name: str, x: Any, bytes_changed: Any) -> Fault:
    offsets = (bytes_changed // x.element_size() - x.storage_offset()).unique()
    first, count = int(offsets[0]), len(offsets)
    span = 1 + sum((extent - 1) * step for extent, step in zip(x.shape, x.stride(), strict=True))
    if first < 0:
        place = f"before '{name}', from {-first} before its start"
    elif first >= span:
        place = f"after '{name}', from {first - span + 1} past its last element"
    else:
        place = f"in the gaps of '{name}', from offset {first} on; its strides are {x.stride()}"
    return "out-of-bounds-write", f"it writes {count} element{'s' * (count > 1)} {place}"


class _Storage:
    """All of it is watched, or if it is mostly unused, the parts around the views."""

    def __init__(self, views: list[Any]) -> None:
        self._views, memory = views, bytes_behind(views[0])
        self._windows = [Window((len(memory),), (1,), 0)]
        if is_mostly_unused(views):
            self._windows = [each for x in views for each in windows_around(x, least_gap=1)]
        self._parts = [(each, each.of(memory), each.of(memory).clone()) for each in self._windows]

    def changes(self) -> Any:
        """A flag for each byte, or None if none has changed."""
        changed = [part for part in self._parts if not torch.equal(*part[1:])]
        if not changed:
            return None
        flags = blank_flags(self._views)
        for window, now, before in changed:
            window.of(flags).copy_(now != before)
        return flags

    def flagged(self, flags: Any) -> Any:
        """The offsets of those bytes."""
        found = [(each, each.of(flags).nonzero().cpu()) for each in self._windows]
        return torch.cat([at @ torch.tensor(each.strides) + each.offset for each, at in found])

    def restore(self) -> None:
        for _, now, before in self._parts:
            if not torch.equal(now, before):
                now.copy_(before)


class MemoryWatch:
    def __init__(self, tensors: Iterable[Any]) -> None:
        self._views = {id(x): (x, x.detach()) for x in tensors}
        sharing: dict[int, list[Any]] = {}
        for _, view in self._views.values():
            sharing.setdefault(storage_key(view), []).append(view)
        self._storages = {key: _Storage(views) for key, views in sharing.items()}

    def _is_moved(self, x: Any) -> bool:
        """By `x.data = y`, or by a change of shape in place."""
        return bool(layout_of(x) != layout_of(self._views[id(x)][1]))

    def is_changed(self, x: Any) -> bool:
        if self._is_moved(x):
            return True
        changes = self._storages[storage_key(x)].changes()
        return changes is not None and bool(_part(changes, x).any())

    def stray_write(self, name: str, x: Any, now: Any, allowed: list[Any]) -> Fault | None:
        """One to the memory of `x`, outside all of `allowed`. `now` stands where `x` stood."""
        view = self._views[id(x)][1]
        if now is None or layout_of(now) != layout_of(view):
            is_kept = now is not None and (any(now is y for y in allowed) or same_bits(now, view))
            if not is_kept:
                return "input-changed", f"it replaces or reshapes '{name}'; {_advice(name)}"
        storage = self._storages[storage_key(view)]
        if (changes := storage.changes()) is None:
            return None
        for y in allowed:
            if storage_key(y) == storage_key(view):
                _part(changes, y).fill_(False)
        if not len(flagged := storage.flagged(changes)):
            return None
        inside = _part(changes, view).any(-1)
        return changed_input(name, inside) or _write_outside(name, view, flagged)

    def restore(self) -> set[int]:
        """Returns the ids of those that had changed."""
        changed = {key for key, (x, _) in self._views.items() if self.is_changed(x)}
        for x, view in self._views.values():
            if self._is_moved(x):
                x.data = view
        for storage in self._storages.values():
            storage.restore()
        return changed
