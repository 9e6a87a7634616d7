"""Operators in terms of others, where PyTorch has no such form or its form rounds otherwise.

Each takes all of its operator's arguments in order, so one that it does not know is an error. It
may return NotImplemented to leave a call to the table.
"""

from typing import Any

import torch

from . import arithmetic, moves, orders, resampling  # noqa: F401
from .optimisers import FUSED
from .recurrent import recurrent
from .table import PARTS, aten

__all__ = ["FUSED", "PARTS", "each_of", "recurrent"]


def each_of(name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    """A foreach operator, as a loop."""
    plain = name.removeprefix("_foreach_")
    plain = {
        "maximum": "clamp_min",
        "maximum_": "clamp_min_",
        "minimum": "clamp_max",
        "minimum_": "clamp_max_",
        "norm": "linalg_vector_norm",
    }.get(plain, plain)
    results = []
    for i in range(len(next(each for each in args if isinstance(each, list)))):
        own = [each[i] if isinstance(each, list) else each for each in args]
        if plain.startswith("addc") and own[3:]:
            value = own.pop()
            kwargs = {"value": value[i].item() if torch.is_tensor(value) else value}
        results.append(getattr(aten, plain)(*own, **kwargs))
    return None if plain.endswith("_") else results
