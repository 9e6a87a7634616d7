"""Sees which bytes of some tensors a call changes, and puts them back."""

from collections.abc import Iterable
from typing import Any

import torch

from .._trace import storage_key
from .trees import layout_of

Fault = tuple[str, str]  # The name of a cause, and a sentence of evidence.

_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def bits_of(x: Any) -> Any:
    return x.detach().resolve_neg().view(_INTEGERS[x.element_size()])


def same_bits(a: Any, b: Any) -> bool:
    return bool(a.dtype == b.dtype and torch.equal(bits_of(a), bits_of(b).to(a.device)))


def _memory_of(x: Any) -> Any:
    """Gaps included. Writing to it does not count as a change for autograd."""
    return torch.empty(0, dtype=torch.uint8, device=x.device).set_(x.untyped_storage())


def _part(per_byte: Any, x: Any) -> Any:
    """With a last axis for the bytes of an element."""
    size = x.element_size()
    strides = [*(stride * size for stride in x.stride()), 1]
    return per_byte.as_strided([*x.shape, size], strides, x.storage_offset() * size)


def overlap(a: Any, b: Any) -> bool:
    if storage_key(a) != storage_key(b):
        return False
    marks = torch.zeros_like(_memory_of(a))
    _part(marks, a).fill_(1)
    return bool(_part(marks, b).any())


def _advice(name: str) -> str:
    return f"if that is meant, pass overwrites=['{name}']"


def changed_input(name: str, changes: Any) -> Fault | None:
    if not changes.any():
        return None
    return "input-changed", (
        f"it changes {int(changes.sum())} of the {changes.numel()} elements of '{name}', the first "
        f"at {changes.nonzero()[0].tolist()}, and the reference does not; {_advice(name)}"
    )


class Watch:
    def __init__(self, tensors: Iterable[Any]) -> None:
        self._views = {id(x): (x, x.detach()) for x in tensors}
        memories = {storage_key(x): _memory_of(x) for x, _ in self._views.values()}
        self._memories = {key: (memory, memory.clone()) for key, memory in memories.items()}

    def _is_moved(self, x: Any) -> bool:
        """By `x.data = y`, or by a change of shape in place."""
        return bool(layout_of(x) != layout_of(self._views[id(x)][1]))

    def _changes(self, x: Any) -> Any:
        now, before = self._memories[storage_key(self._views[id(x)][1])]
        return now != before

    def is_changed(self, x: Any) -> bool:
        return self._is_moved(x) or bool(_part(self._changes(x), x).any())

    def stray_write(self, name: str, x: Any, now: Any, allowed: list[Any]) -> Fault | None:
        """One to the memory of `x`, outside all of `allowed`. `now` stands where `x` stood."""
        view = self._views[id(x)][1]
        if now is None or layout_of(now) != layout_of(view):
            is_kept = now is not None and (any(now is y for y in allowed) or same_bits(now, view))
            if not is_kept:
                return "input-changed", f"it replaces or reshapes '{name}'; {_advice(name)}"
        changes = self._changes(x)
        for y in allowed:
            if storage_key(y) == storage_key(view):
                _part(changes, y).fill_(False)
        if not changes.any():
            return None
        return changed_input(name, _part(changes, view).any(-1)) or (
            "out-of-bounds-write",
            f"it writes to the memory around the elements of '{name}'",
        )

    def restore(self) -> set[int]:
        """Returns the ids of those that had changed."""
        changed = {key for key, (x, _) in self._views.items() if self.is_changed(x)}
        for x, view in self._views.values():
            if self._is_moved(x):
                x.data = view
        for now, before in self._memories.values():
            if not torch.equal(now, before):
                now.copy_(before)
        return changed
