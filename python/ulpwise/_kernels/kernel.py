"""A Python function as a kernel under test."""

import linecache
import os
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from types import FrameType
from typing import Any, Literal

from .._core import BadInput

Framework = Literal["numpy", "torch", "jax"]
_CALLED_OR_CALLING = ("numpy", "torch", "jax", "triton", "ulpwise", "contextlib")


class Declined(Exception):
    """Raised by a kernel that does not support a case. The message is the reason."""


def is_kernel_code(frame: FrameType) -> bool:
    module = frame.f_globals.get("__package__") or frame.f_globals.get("__name__")
    return str(module).partition(".")[0] not in _CALLED_OR_CALLING


def account_of_crash(error: BaseException) -> str:
    """Its first line, and the last line of the kernel's own code that it went through."""
    text = f"{type(error).__name__}: {error}".splitlines()[0].removesuffix(": ")
    for frame, number in reversed(list(traceback.walk_tb(error.__traceback__))):
        if is_kernel_code(frame):
            file = frame.f_code.co_filename
            line = linecache.getline(file, number).strip()
            return f"{text} at {os.path.basename(file)}:{number}{line and f' ({line})'}"
    return text


@dataclass(frozen=True)
class Kernel:
    """See kernel()."""

    function: Callable[..., Any]
    op: str
    framework: Framework = "numpy"
    device: str | None = None
    contract: str = ""
    deterministic: bool = True
    name: str = ""

    def __call__(self, *positional: Any, **keywords: Any) -> Any:
        return self.function(*positional, **keywords)


def kernel(
    op: str,
    *,
    framework: Framework = "numpy",
    device: str | None = None,
    contract: str = "",
    deterministic: bool = True,
    name: str = "",
) -> Callable[[Callable[..., Any]], Kernel]:
    """Marks a function as a kernel for an operation, such as sdpa or rms-norm.

    It gets the tensors and keys that its parameters name, and returns its output, or several in a
    dict. A case that needs one which it does not name is declined, and any other parameter needs a
    default. With a parameter `outputs`, it gets the names of all that is wanted. With `out_dtype`,
    it gets the first one's type. For PyTorch, the device is the GPU if there is one.
    """
    if framework not in ("numpy", "torch", "jax"):
        raise BadInput(f"framework must be numpy, torch or jax, not {framework!r}")
    return lambda function: Kernel(function, op, framework, device, contract, deterministic, name)
