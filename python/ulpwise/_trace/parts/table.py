"""What the parts share."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch

aten = torch.ops.aten
Part = TypeVar("Part", bound=Callable[..., Any])
PARTS: dict[str, Callable[..., Any]] = {}


def stands_for(*names: str) -> Callable[[Part], Part]:
    def register(function: Part) -> Part:
        PARTS.update(dict.fromkeys(names, function))
        return function

    return register


def widened(x: Any) -> Any:
    return x.to(torch.promote_types(x.dtype, torch.float32)) if x.is_floating_point() else x


def positions(x: Any, dim: int) -> Any:
    return torch.arange(x.shape[dim], device=x.device).view(-1, *[1] * (x.ndim - 1 - dim % x.ndim))
