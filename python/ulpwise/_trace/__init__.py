"""Turns a PyTorch function into a stored formula. It translates, and computes no budget."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from .._core import BadInput
from . import calls, elementwise, moves, reductions, selections, windows  # noqa: F401
from .catalogued import Catalogued
from .indices import along
from .memory import Memory, is_integral, storage_key
from .operators import TYPES, Site
from .recorder import Recorder, in_parts, is_composite, named_arguments
from .stages import cut_into_stages
from .steps import Output, before_rounding, text_of
from .symbolic import Symbolic, whole_axes

__all__ = ["Memory", "Trace", "in_parts", "is_composite", "named_arguments", "storage_key"]


@dataclass(frozen=True)
class Traced:
    formula: str
    tensors: dict[str, Any]  # That it reads, and the outputs.


def call_reference(reference: Callable[[], Any]) -> Any:
    """A source line is looked for up to this frame."""
    return reference()


def _output(name: str, contents: Symbolic, dtype: Any) -> Output:
    axes = whole_axes(contents.shape)
    value = contents.at([along(axis) for axis in axes])
    if dtype in TYPES:
        value = before_rounding(value, TYPES[dtype])
    return Output(name, value, tuple(a for a in axes if a.extent > 1), contents.is_logarithm)


def _storable(tensor: Any, is_output: bool) -> Any:
    """In a type that the oracle takes, with the same values."""
    if is_output and (is_integral(tensor) or TYPES.get(tensor.dtype) == "e8m0"):
        wide = tensor.double()
        return wide.float() if wide.abs().max() < 2**24 else wide
    is_taken = tensor.dtype in (*TYPES, torch.bool, torch.uint8, torch.int32)
    return tensor if is_taken else tensor.long()


class Trace:
    """What a reference computed. It is recorded once, and serves for any number of kernel calls."""

    def __init__(self) -> None:
        self.memory = Memory()
        self._recorder = Recorder(self.memory)
        # By output: the input that holds the kernel's own choice of indices, and its test.
        self._choices: dict[str, tuple[str, Symbolic]] = {}

    def record(self, work: Callable[[], Any]) -> Any:
        # Compiled code that meets a dispatch mode would stay eager for good.
        with torch.compiler.set_stance("force_eager"), self._recorder, Catalogued(self._recorder):
            return call_reference(work)

    def _contents(self, name: str, wanted: Any, got: Any) -> Symbolic:
        contents = self.memory.read(wanted, Site(name, "", "the return", (), None, {}))
        if contents.selection is not None and contents.selection.chosen is None:
            test = contents.selection.judged(self.memory.add_input(f"{name}_chosen", got.long()))
            self._choices[name] = next(reversed(self.memory.tensors)), test
        if name in self._choices:
            choice, contents = self._choices[name]
            self.memory.tensors[choice] = got.long().cpu().contiguous()
        return contents

    def problem(
        self, wanted: dict[str, Any], got: dict[str, Any], instead: list[tuple[Any, Any]]
    ) -> Traced:
        """That each of `got` holds what was recorded for the tensor of that name in `wanted`.

        `instead` pairs inputs with other values for them.
        """
        contents = {name: self._contents(name, wanted[name], y) for name, y in got.items()}
        cut_into_stages(list(contents.values()))
        is_double = self._recorder.float_types == {torch.float64}
        try:
            outputs = [_output(name, each, got[name].dtype) for name, each in contents.items()]
            formula, read = text_of(outputs, "fp64" if is_double else "fp32")
        except RecursionError:
            raise BadInput("the reference's arithmetic on indices is too deep to trace") from None
        given = self.memory.tensors | {self.memory.name_of(x): other for x, other in instead}
        tensors = {}
        for name in sorted(read):
            free = name
            while free in got or (free != name and free in read):
                free += "_given"
            if free != name:
                formula = re.sub(rf"(?m)^(\w+ read) {name} ", rf"\1 {free} ", formula)
            tensors[free] = _storable(given[name], False)
        return Traced(formula, tensors | {name: _storable(y, True) for name, y in got.items()})
