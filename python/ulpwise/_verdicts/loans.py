"""Lends arrays to the oracle where they lie. Large ones stay on their GPU."""

import re
import sys
from collections.abc import Mapping
from typing import Any

from .. import _core
from .._arrays import LEAST_BYTES_LEFT, Memory, memory_of, to_numpy

Place = tuple[str, int]  # A target, and a GPU's index.

_PACKED = re.compile(r"(int|float)[246](_|$)")
_DLPACK_TARGETS = {2: "cuda", 10: "hip"}


def _place_of(value: Any) -> Place | None:
    if not hasattr(value, "__dlpack_device__") or _PACKED.search(str(value.dtype)):
        return None
    devices = getattr(value, "devices", None)  # A JAX array may be spread over several.
    if getattr(value, "is_cpu", False) or (devices is not None and len(devices()) > 1):
        return None
    kind, index = value.__dlpack_device__()
    place = _DLPACK_TARGETS.get(int(kind), ""), index
    return place if place[0] and _core.opens_gpu(*place) else None


def _on_gpu(value: Any) -> tuple[Any, Memory]:
    """With what keeps it alive."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor):
        tensor = value.detach().resolve_neg()
        name = str(tensor.dtype).removeprefix("torch.")
        return tensor, (name, list(tensor.shape), list(tensor.stride()), tensor.data_ptr())
    capsule = value.__dlpack__()
    return capsule, (value.dtype.name, *_core.dlpack_layout(capsule))


class BorrowedArrays:
    """It keeps the arrays alive."""

    def __init__(self, arrays: Mapping[str, Any], oracle: str = "cpu") -> None:
        self.memories: dict[str, Memory] = {}
        self.places: dict[str, Place] = {}
        self._owners = []
        least = {"auto": LEAST_BYTES_LEFT, "gpu": 1}.get(oracle.strip().lower())
        for name, value in arrays.items():
            if least and getattr(value, "nbytes", 0) >= least and (place := _place_of(value)):
                owner, self.memories[name] = _on_gpu(value)
                self.places[name] = place
            else:
                owner = to_numpy(value)
                self.memories[name] = memory_of(name, owner)
            self._owners.append(owner)


class CachedReference:
    """Judges one kernel after another against the same inputs, with the oracle's work done once."""

    def __init__(self) -> None:
        self._held: tuple[Any, BorrowedArrays, _core.Kept] | None = None

    def check(
        self,
        inputs: Mapping[str, Any],
        outputs: Mapping[str, Any],
        keys: dict[str, str],
        options: dict[str, str],
    ) -> tuple[str, str, str]:
        oracle = options.get("oracle", "auto")
        own = BorrowedArrays(outputs, oracle)
        question = keys, options, {name: memory[:2] for name, memory in own.memories.items()}
        held = self._held
        if held is None or held[0] != question:
            held, self._held = (question, BorrowedArrays(inputs, oracle), _core.Kept()), None
        _, given, kept = held
        memories, places = given.memories | own.memories, given.places | own.places
        entry = _core.check(memories, keys, options, places, kept)
        self._held = held
        return entry
