"""Other values for a workload, made where its tensors are, since they may be gigabytes."""

import dataclasses
from collections.abc import Callable, Collection, Iterator
from typing import Any

import torch

from .._functions.trees import NamedArguments, tensors_in
from ._problem import Function, Workload

# The first input's factor, and its offset in units of its rms. e^x leaves fp32 at 89, under 2^7.
_VARIATIONS = {"other": (1, 0), "large": (2**7, 0), "small": (2**-10, 0), "offset": (1, 300)}


def _mirrored(x: Any) -> Any:
    return torch.where(torch.ones_like(x, dtype=torch.bool).triu_(), x, x.mT)


# Each gives a matrix its structure, and leaves one that has it as it is.
_STRUCTURES = (torch.triu, torch.tril, _mirrored)
Structure = Callable[[Any], Any]


def _is_real(x: Any) -> bool:
    return bool(x.is_floating_point() and x.itemsize > 1)


def structures_in(call: NamedArguments) -> dict[str, list[Structure]]:
    """Of the inputs that are triangular or symmetric, which a solution may rely on."""

    def is_square(x: Any) -> bool:
        return bool(x.ndim >= 2 and x.shape[-1] == x.shape[-2] > 1)

    found: dict[str, list[Structure]] = {
        name: [impose for impose in _STRUCTURES if torch.equal(impose(x), x)]
        for name, x in call.tensors.items()
        # Zeros or ones have a structure by accident.
        if _is_real(x) and is_square(x) and x.numel() and x.min() < x.max()
    }
    return {name: structures for name, structures in found.items() if structures}


def _non_finite(reference: Function, call: NamedArguments) -> float:
    """How many such elements the result has."""
    try:
        outputs = tensors_in(call.copied().to(reference))
    except Exception:  # As for a probability over 1.
        return float("inf")
    wide = (y if y.itemsize > 1 else y.half() for y in outputs if y.is_floating_point())
    return sum(y.numel() - int(y.isfinite().count_nonzero()) for y in wide)


def with_other_values(workload: Workload, reference: Function) -> Iterator[Workload]:
    """They show a result that is replayed, or a path for this size that holds in one range alone.

    The first input changes sign too, unless that takes it out of the reference's domain. So do
    the others once, unless the problem has chosen their signs.
    """
    call = NamedArguments(workload.inputs, len(workload.inputs))
    names = [n for n, x in call.tensors.items() if _is_real(x) and n not in workload.fixed]
    if not names:
        return
    structures, usual = structures_in(call), _non_finite(reference, call)
    first = call.tensors[names[0]]
    rms = float(first.norm(dtype=torch.promote_types(first.dtype, torch.float32)))
    rms /= max(first.numel(), 1) ** 0.5

    def redrawn(scale: float, offset: float, flipped: Collection[str]) -> NamedArguments:
        def changed(name: str, x: Any) -> Any:
            if name not in names:
                return x
            flips_signs = name in flipped
            y = torch.empty_like(x).uniform_(-1 if flips_signs else 0, 1)
            y.add_(y.sign(), alpha=0.5).mul_(x)
            if name == names[0]:
                y.mul_(scale).add_(offset * (-rms if flips_signs else rms) if offset else 0)
            for impose in structures.get(name, ()):
                y.copy_(impose(y))
            return y

        return call.mapped(changed)

    later = names[1:] if workload.has_any_signs else []
    later = [name for name in later if _non_finite(reference, redrawn(1, 0, [name])) <= usual]
    for kind, (scale, offset) in _VARIATIONS.items():
        with_later = [[names[0], *later], later] if later and kind == "other" else []
        for flipped in (*with_later, names[:1], []):
            if _non_finite(reference, other := redrawn(scale, offset, flipped)) <= usual:
                name = f"{workload.name}, with {kind} values"
                yield dataclasses.replace(workload, name=name, inputs=other.values)
                break
