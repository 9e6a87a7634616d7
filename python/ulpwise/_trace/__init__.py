"""Turns a PyTorch function into a stored formula. It translates, and computes no budget."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from .._core import BadInput
from . import calls, elementwise, moves, reductions, selections, windows  # noqa: F401
from .catalogued import Catalogued
from .indices import along
from .memory import Memory, is_integral
from .operators import TYPES, Site
from .recorder import Recorder
from .steps import Axis, Output, before_rounding, text_of, unused_axis
from .symbolic import Symbolic


@dataclass(frozen=True)
class Traced:
    formula: str
    tensors: dict[str, Any]  # That it reads, and the outputs.


def call_reference(reference: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """A source line is looked for up to this frame."""
    return reference()


def _output(name: str, contents: Symbolic, dtype: Any) -> Output:
    axes: list[Axis] = []
    for extent in contents.shape:
        axes.append(unused_axis(extent, axes))
    value = contents.at([along(axis) for axis in axes])
    if dtype in TYPES:
        value = before_rounding(value, TYPES[dtype])
    return Output(name, value, tuple(a for a in axes if a.extent > 1), contents.is_logarithm)


def _require_alike(name: str, got: Any, wanted: Any) -> None:
    if got.shape != wanted.shape:
        raise BadInput(
            f"'{name}' has shape {tuple(got.shape)}, but the reference gives {tuple(wanted.shape)}"
        )
    if got.numel() == 0:
        raise BadInput(f"'{name}' has no elements")
    is_wider = got.dtype.itemsize > wanted.dtype.itemsize or is_integral(wanted)
    if got.dtype != wanted.dtype and not (
        is_wider and (is_integral(wanted) or not is_integral(got))
    ):
        raise BadInput(
            f"'{name}' is {got.dtype}, but the reference gives {wanted.dtype}; if the kernel may "
            f"round there, end the reference with .to({got.dtype})"
        )


def _storable(tensor: Any, is_output: bool) -> Any:
    """In a type that the oracle takes, with the same values."""
    if is_output and (is_integral(tensor) or TYPES.get(tensor.dtype) == "e8m0"):
        wide = tensor.double()
        return wide.float() if wide.abs().max() < 2**24 else wide
    is_taken = tensor.dtype in (*TYPES, torch.bool, torch.uint8, torch.int32)
    return tensor if is_taken else tensor.long()


def trace(
    reference: Callable[[], dict[str, Any]], names: list[tuple[str, Any]], got: dict[str, Any]
) -> Traced:
    """`reference` returns outputs under the names of `got`. `names` are for what it reads."""
    memory = Memory(names)
    memory.tensors.update(dict.fromkeys(got))
    recorder = Recorder(memory)
    try:
        with recorder, Catalogued(recorder):
            wanted = call_reference(reference)
    finally:
        memory.restore()

    contents = {}
    for name, tensor in got.items():
        _require_alike(name, tensor, wanted[name])
        contents[name] = memory.read(wanted[name], Site(name, "", "the return", (), None, {}))
        selection = contents[name].selection
        if selection is not None and selection.chosen is None:
            contents[name] = selection.judged(memory.add_input(f"{name}_chosen", tensor.long()))
    try:
        outputs = [_output(name, each, got[name].dtype) for name, each in contents.items()]
    except RecursionError:
        raise BadInput("the reference is too deep to trace; judge its parts") from None
    formula, read = text_of(outputs, "fp64" if recorder.float_types == {torch.float64} else "fp32")
    tensors = {name: _storable(memory.tensors[name], False) for name in sorted(read)}
    return Traced(formula, tensors | {name: _storable(each, True) for name, each in got.items()})
