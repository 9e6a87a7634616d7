"""Finds an argument that a kernel mistakes: its value, or a tensor's strides."""

import contextlib
import copy
import inspect
import itertools
from collections.abc import Collection, Iterator
from typing import Any

import torch

from .expected import Expected
from .launch import launch
from .poison import POISONS
from .trees import Function, NamedArguments
from .watch import Fault

_MOST_TRIALS, _MOST_ELEMENTS = 32, 1 << 19  # The reference runs on the CPU for each.
_FEWEST_OUTPUTS = 8  # Fewer might match by chance.
_GROSS_ERROR = 0.01  # A smaller one is more likely in the arithmetic of a path for strided inputs.
_NEARER = 400  # How many times an explanation must divide the squared error.


def outputs_on_cpu(
    function: Function, expected: Expected, call: NamedArguments, poison: int = POISONS[0]
) -> dict[str, Any]:
    """Empty if it raises."""
    with contextlib.suppress(Exception):
        other = copy.copy(expected)
        other.call = call
        outputs = launch(function, other, poison).outputs(other)
        return {name: y.detach().cpu().double() for name, y in outputs.items()}
    return {}


def _distance(ones: dict[str, Any], others: dict[str, Any]) -> float:
    """Squared, and relative to each output's size. A NaN on one side counts as a gross error."""
    if not ones or not ones.keys() <= others.keys():
        return float("inf")
    total = 0.0
    for name, y in ones.items():
        other = others[name].to(y)
        size = y.nan_to_num(0, 0, 0).square().mean() + other.nan_to_num(0, 0, 0).square().mean()
        is_same = (y == other) | (y.isnan() & other.isnan())
        total += float(((y - other).square() / size).nan_to_num(1, 1).where(~is_same, 0).mean())
    return total


def _with(call: NamedArguments, name: str, new: Any) -> NamedArguments:
    return call.mapped(lambda own, x: new.requires_grad_(x.requires_grad) if own == name else x)


def _wrong_strides(kernel: Function, expected: Expected, got: dict[str, Any]) -> Iterator[Fault]:
    call, error = expected.call, _distance(got, expected.own)
    for name, x in call.tensors.items():
        if x.is_contiguous() or error < _GROSS_ERROR:
            continue
        dense = x.detach().contiguous()
        mended = outputs_on_cpu(kernel, expected, _with(call, name, dense))
        if not _NEARER * _distance(mended, expected.own) < error:
            continue
        cause, fault = "needs-contiguous", "the kernel is right only on a contiguous copy of it"
        with contextlib.suppress(RuntimeError):  # Its memory may end before a dense tensor's would.
            memory = x.detach().as_strided(x.shape, dense.stride()).clone()
            misread = outputs_on_cpu(kernel, expected, _with(call, name, memory))
            if _NEARER * _distance(misread, got) < error:
                cause, fault = "misread", "the kernel reads it as if it were contiguous"
        yield f"{cause}-{name}", f"{name} has strides {x.stride()}, and {fault}"


def _other_values(value: Any, default: Any) -> Iterator[tuple[str, Any]]:
    """Each with its words. Indices stay within the range that they have."""
    if isinstance(value, torch.Tensor):
        if default is None:
            yield "None", None
        if value.ndim and value.numel() and not (value.is_floating_point() or value.is_complex()):
            if value.dtype != torch.bool and value.shape[-1] - 1 <= value.max():
                yield "0, 1, 2, ...", torch.arange(value.shape[-1]).to(value).expand_as(value)
            yield "all zeros", torch.zeros_like(value)
            yield "its first entry throughout", value[:1].expand_as(value)
        return
    others = [] if default is inspect.Parameter.empty else [default]
    if type(value) is bool:
        others = [not value]
    elif type(value) is int:
        others += [value - 1, value + 1, 0, 1, 2 * value, value // 2]
    yield from {repr(other): other for other in others if repr(other) != repr(value)}.items()


def _wrong_values(
    expected: Expected, got: dict[str, Any], fixed: Collection[str]
) -> Iterator[Fault]:
    call = expected.call.mapped(lambda _, x: x.detach().cpu().requires_grad_(x.requires_grad))
    defaults = {}
    with contextlib.suppress(TypeError, ValueError):
        parameters = inspect.signature(expected.reference).parameters
        defaults = {name: each.default for name, each in parameters.items()}
    trials = (
        (name, words, other)
        for name, value in call.values.items()
        if name not in fixed
        for words, other in _other_values(value, defaults.get(name, inspect.Parameter.empty))
    )
    error = _distance(got, expected.own)
    for name, words, other in itertools.islice(trials, _MOST_TRIALS):
        changed = NamedArguments(call.values | {name: other}, call.positional)
        if _NEARER * _distance(got, outputs_on_cpu(expected.reference, expected, changed)) < error:
            given = "" if torch.is_tensor(call.values[name]) else f", not {call.values[name]!r}"
            yield f"wrong-{name}", f"the kernel works as if {name} were {words}{given}"


def mistaken_argument(kernel: Function, expected: Expected, fixed: Collection[str]) -> Fault | None:
    got = outputs_on_cpu(kernel, expected, expected.call)
    if not got or not 0 < _distance(got, expected.own) < float("inf"):
        return None
    faults = _wrong_strides(kernel, expected, got)
    size = sum(x.numel() for x in expected.call.tensors.values())
    if size <= _MOST_ELEMENTS and sum(y.numel() for y in got.values()) >= _FEWEST_OUTPUTS:
        faults = itertools.chain(faults, _wrong_values(expected, got, fixed))
    return next(faults, None)
