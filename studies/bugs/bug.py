"""One public bug, as a PyTorch emulation."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Bug:
    """`kernel(*inputs, bug=False)` is sound, and `bug=True` has the reported mechanism.

    `example` and `trigger` return fresh positional inputs, scalars among them. `keywords` are
    those of `run_suite` for the example: a trigger may have inputs of other ranks. `set` names
    the bugs that were collected together, and so are counted together.
    """

    name: str
    source: str
    cause: str
    reference: Callable[..., Any]
    kernel: Callable[..., Any]
    example: Callable[[], tuple[Any, ...]]
    trigger: Callable[[], tuple[Any, ...]]
    keywords: dict[str, Any]
    set: str = ""

    def kernel_that_is(self, form: str) -> Callable[..., Any]:
        """`form` is "faulty" or "sound"."""
        return functools.wraps(self.kernel)(functools.partial(self.kernel, bug=form == "faulty"))
