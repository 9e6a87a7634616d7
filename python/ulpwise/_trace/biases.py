"""Lets PyTorch's causal biases be made while a dispatch mode is watching."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch.nn.attention.bias import CausalBias
from torch.utils._python_dispatch import _disable_current_modes


def _unwatched(cls: Any, *_: Any, **__: Any) -> Any:
    with _disable_current_modes():
        return torch.Tensor.__new__(cls)


@contextlib.contextmanager
def causal_biases() -> Iterator[None]:
    """Memory that has passed through a mode is a plain tensor, and cannot become a subclass."""
    with contextlib.ExitStack() as stack:
        if "__new__" not in vars(CausalBias):
            CausalBias.__new__ = staticmethod(_unwatched)
            stack.callback(delattr, CausalBias, "__new__")
        yield
