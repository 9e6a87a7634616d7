"""Notices work that goes past PyTorch's operators, by the memory that it fills."""

import weakref
from typing import Any

import torch
from torch.utils._python_dispatch import (
    TorchDispatchMode,
    _get_current_dispatch_mode_stack,
    _pop_mode,
    _push_mode,
)

from .._functions.scope import is_dense
from .._functions.trees import tensors_in
from .._trace import named_arguments

_READ_NO_VALUES = ("_like", "resize_", "record_stream", "set_")


class OperatorObserver(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()
        self._blank: weakref.WeakSet[Any] = weakref.WeakSet()  # That no operator has written.

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Or else PyTorch would run compiled code eagerly, now and ever after."""
        return True

    def cannot_see(self, work: str, reason: str) -> None:
        raise NotImplementedError

    def is_listening(self) -> bool:
        """Not in another thread, nor inside an operator, nor while a call is judged."""
        return self in _get_current_dispatch_mode_stack()

    def step_aside(self) -> list[Any]:
        """Returns this thread's modes as they were."""
        modes: list[Any] = _get_current_dispatch_mode_stack()
        set_modes([mode for mode in modes if mode is not self])
        return modes

    def launches(self, work: str, reason: str, args: Any) -> None:
        self._blank -= _memory_of(args)
        self.cannot_see(work, reason)

    def reads(self, values: Any) -> None:
        if self._blank and (filled := {each for each in _memory_of(values) if each in self._blank}):
            self._blank -= filled
            self.cannot_see(
                "foreign code", "a tensor was written outside any PyTorch operator, and then used"
            )

    def follows(self, func: Any, args: Any, kwargs: Any, result: Any) -> None:
        """Takes in an operator that has run."""
        name = func.overloadpacket.__name__
        if func.namespace == "aten" and "empty" in name:
            self._blank |= _memory_of(result)
        elif name == "lift_fresh" and is_plain(result) and result.is_floating_point():
            if not result.untyped_storage().resizable():
                self.cannot_see("foreign code", "a tensor came from outside PyTorch")
        elif self._blank and not (
            func.is_view or name.endswith(_READ_NO_VALUES) or name.startswith("new_")
        ):
            given = named_arguments(func, args, kwargs)
            self._blank -= _memory_of(
                [given[each.name] for each in func._schema.arguments if each.is_write]
            )
            self.reads(given)


def is_plain(x: Any) -> bool:
    """Its values lie in memory of its own, by its strides."""
    is_wrapped = torch._C._functorch.is_functorch_wrapped_tensor(x)
    return is_dense(x) and not (is_wrapped or x.is_meta or x.is_nested or x.is_quantized)


def _memory_of(values: Any) -> set[Any]:
    return {x.untyped_storage() for x in tensors_in(values) if is_plain(x) and x.numel() > 0}


def is_capturing() -> bool:
    """A CUDA graph. Its calls do not run yet, and reading a tensor would spoil it."""
    return bool(torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())


def has_modes() -> bool:
    return bool(_get_current_dispatch_mode_stack())


def set_modes(modes: list[Any]) -> None:
    for _ in _get_current_dispatch_mode_stack():
        _pop_mode()
    for mode in modes:
        _push_mode(mode)


def observers_running() -> list[OperatorObserver]:
    return [
        mode for mode in _get_current_dispatch_mode_stack() if isinstance(mode, OperatorObserver)
    ]
