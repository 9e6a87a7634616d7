"""Chooses the calls to judge within a time, without knowing how many will come."""

import collections
import contextlib
import math
import time
from collections.abc import Hashable, Iterator

from .._core import BadInput


class TimeLimit:
    def __init__(self, seconds: float | None) -> None:
        if seconds is not None and not seconds > 0:
            raise BadInput(f"seconds must be above 0, not {seconds}")
        self.seconds, self.spent = seconds, 0.0
        self._seen: collections.Counter[Hashable] = collections.Counter()

    def admits(self, kind: Hashable) -> bool:
        """The first call of each kind, and ever fewer of its repeats as the time runs down."""
        repeats = self._seen[kind]
        self._seen[kind] += 1
        if self.seconds is None:
            return True
        left = 1 - self.spent / self.seconds
        return left > 0 and repeats % 4 ** math.floor(math.log(1 / left, 4 / 3)) == 0

    @contextlib.contextmanager
    def spending(self) -> Iterator[None]:
        start = time.monotonic()
        try:
            yield
        finally:
            self.spent += time.monotonic() - start
