"""Which module the model is in, going forward or backward."""

import bisect
import contextlib
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch


class Place(NamedTuple):
    path: str = "(outside a module)"
    is_covered: bool = False  # By a reference that the user gave, for it or for a call around it.


class Places:
    def __init__(self) -> None:
        self._paths: dict[Any, str] = {}
        self._entered: list[Place] = []
        # The place that made each autograd node, by the first number of a run of them.
        self._numbers, self._makers = [0], [Place()]
        self._thread = threading.get_ident()  # Each thread numbers its own nodes.

    @property
    def is_outermost(self) -> bool:
        return len(self._entered) == 1

    @property
    def is_other_thread(self) -> bool:
        return threading.get_ident() != self._thread

    def now(self) -> Place:
        if self._entered:
            return self._entered[-1]
        node = torch._C._current_autograd_node()
        if node is None:
            return Place()
        return self._makers[bisect.bisect(self._numbers, node._sequence_nr()) - 1]

    def path_of(self, module: Any) -> str:
        if module not in self._paths:
            root = self._entered[-1].path + "." if self._entered else ""
            for path, each in module.named_modules():
                name = type(getattr(each, "_orig_mod", each)).__name__
                path = ".".join(part for part in path.split(".") if part != "_orig_mod")
                self._paths.setdefault(each, root + (path or name))
        return self._paths[module]

    def _mark(self) -> None:
        if not self.is_other_thread:
            self._numbers.append(torch.autograd._get_sequence_nr())
            self._makers.append(self._entered[-1] if self._entered else Place())

    @contextlib.contextmanager
    def inside(self, path: str, covers: bool = False) -> Iterator[None]:
        self._entered.append(Place(path, covers or self.now().is_covered))
        self._mark()
        try:
            yield
        finally:
            self._entered.pop()
            self._mark()
