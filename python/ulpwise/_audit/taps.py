"""Hears the calls of Python functions, whoever already holds them, and then puts them back.

PyTorch has no hook on the entry to compiled code, a custom operator or a Triton launch, and its
global hooks on modules make compiled code compile again.
"""

import contextlib
import functools
import threading
import types
from collections.abc import Callable, Iterator
from typing import Any

# Takes the function as it was, its arguments and its keywords.
Hearer = Callable[[Callable[..., Any], tuple[Any, ...], dict[str, Any]], Any]

_RELAY = """
def with_cells({cells}):
    def relay(*args, _ulpwise_hear, **kwargs):
        if False:
            [{cells}]
        return _ulpwise_hear(args, kwargs)
    return relay
"""


@functools.cache
def _relay_code(cells: int) -> Any:
    """A function takes other code only if that has as many free variables."""
    scope: dict[str, Any] = {}
    source = _RELAY.format(cells=", ".join(f"cell{i}" for i in range(cells)))
    exec(compile(source, f"{__file__}:relay", "exec"), scope)
    return scope["with_cells"](*range(cells)).__code__


def is_tapped(function: Any) -> bool:
    return "_ulpwise_hear" in (function.__kwdefaults__ or ())


class Taps:
    def __init__(self) -> None:
        self._other_code: dict[Any, tuple[Any, Any]] = {}
        self._lifts, self._lock = 0, threading.Lock()

    def add(self, function: Any, hear: Hearer) -> None:
        code = function.__code__
        plain = types.FunctionType(
            code, function.__globals__, None, function.__defaults__, function.__closure__
        )
        plain.__kwdefaults__ = function.__kwdefaults__
        self._other_code[function] = function.__code__, function.__kwdefaults__
        function.__code__ = _relay_code(len(code.co_freevars))
        function.__kwdefaults__ = {"_ulpwise_hear": functools.partial(hear, plain)}

    def _swap(self) -> None:
        for function, other in self._other_code.items():
            self._other_code[function] = function.__code__, function.__kwdefaults__
            function.__code__, function.__kwdefaults__ = other

    def _lift(self, by: int) -> None:
        with self._lock:
            if 0 in (self._lifts, self._lifts + by):
                self._swap()
            self._lifts += by

    @contextlib.contextmanager
    def lifted(self) -> Iterator[None]:
        self._lift(1)
        try:
            yield
        finally:
            self._lift(-1)

    def remove(self) -> None:
        self._lift(1)
        self._other_code.clear()
