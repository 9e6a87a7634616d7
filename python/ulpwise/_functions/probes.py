"""Launches a kernel on the inputs that the probes choose. See sweeps/probing/."""

import contextlib
import copy
import json
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import torch

from .. import _core
from .._arrays import Memory, flat_array
from .._trace.memory import REALS, storable
from .._verdicts.checks import Verdict, amended, verdict_of
from .._verdicts.loans import BorrowedArrays
from .arguments import mistaken_argument
from .expected import Expected
from .launch import launch
from .overreads import overread
from .poison import POISONS
from .scalars import with_scalars
from .storage import with_same_strides
from .trees import Function
from .values import Problem
from .watch import Fault, overlap, same_bits

# The probes' allowance of work would not cover more.
MOST_ELEMENTS = 1 << 21
_RULES = ("misindexed-", "misplaced-", "overwritten-", "unchanged-")


def _holding(like: Any, memory: Memory) -> Any:
    values = torch.from_numpy(flat_array(memory).view("uint8")).view(like.dtype)
    x = with_same_strides(like.detach()).copy_(values.view(like.shape))
    return x.requires_grad_(like.requires_grad)


class _Launcher:
    """A module's weights are left alone, since a kernel may have packed or folded them."""

    def __init__(self, kernel: Function, expected: Expected, fixed: Collection[str]) -> None:
        self.kernel, self.expected = kernel, expected
        self.first = self._problem(expected)
        given = expected.call.tensors
        self.inputs = {
            name: x
            for name, x in given.items()
            if x.dtype in REALS and x.numel() and 0 not in x.stride()
            if name not in fixed and name not in expected.filled
            if not any(overlap(x, other) for key, other in given.items() if key != name)
        }
        if not expected.is_loss and not expected.masks:
            self.inputs |= {
                f"d{y}": dy for y, dy in expected.incoming.items() if f"d{y}" not in given
            }
        # What the formula calls them.
        self.reads = {
            name: read
            for name, x in self.inputs.items()
            for read in (name, f"{name}_given")
            if read in self.first.operands
            and same_bits(x.detach().cpu(), self.first.operands[read].cpu())
        }
        self.inputs = {name: self.inputs[name] for name in self.reads}
        self.scalars = {
            name: repr(value)
            for name, value in expected.call.values.items()
            if type(value) is float and name not in fixed and 0 < abs(value) < float("inf")
        }
        # Else the formula is the same for any values, and only its tensors change.
        self.traces_each_launch = bool(
            expected.trace.steering()
            or self.first.reads_outputs
            or (expected.is_loss and torch.float16 in expected.input_types)
            or any(name.startswith("bits") for name in self.first.operands)
        )

    def _problem(self, expected: Expected) -> Problem:
        got = launch(self.kernel, expected, POISONS[0]).outputs(expected)
        return Problem(expected, got, {}, "")

    def __call__(self, memories: dict[str, Memory], scalars: dict[str, str]) -> Any:
        """A stored formula and its tensors, or None if either function raises."""
        with contextlib.suppress(Exception):
            changed = {name: _holding(self.inputs[name], each) for name, each in memories.items()}
            other = copy.copy(self.expected)
            other.call = other.call.mapped(lambda name, x: changed.get(name, x))
            other.incoming = {y: changed.get(f"d{y}", dy) for y, dy in other.incoming.items()}
            if scalars or (changed and self.traces_each_launch):
                call = with_scalars(other.call, {name: float(x) for name, x in scalars.items()})
                incoming = None if other.is_loss else other.incoming or None
                asked = replace(other.asked, grad_outputs=incoming, where=other.masks or None)
                problem = self._problem(Expected(other.reference, call, asked))
                return problem.keys["formula"], BorrowedArrays(problem.tensors)
            tensors = dict(self.first.tensors)
            if changed:
                got = launch(self.kernel, other, POISONS[0]).outputs(other)
                tensors |= {name: storable(y, True) for name, y in got.items()}
            tensors |= {self.reads[name]: x.detach().contiguous() for name, x in changed.items()}
            return self.first.keys["formula"], BorrowedArrays(tensors)
        return None


def needs_probing(verdict: Verdict) -> bool:
    return verdict.outcome == "fail" and _core.needs_probing(json.dumps(verdict.record))


def _with_first_cause(verdict: Verdict, fault: Fault) -> Verdict:
    record = verdict.record
    return amended(
        verdict,
        causes=[fault[0], *record["causes"]],
        evidence=[fault[1], *record["evidence"]],
        notes=[note for note in record["notes"] if not note.startswith("no known expl")],
        passes_under=[],
    )


def probed(
    verdict: Verdict, kernel: Function, expected: Expected, fixed: Collection[str] = ()
) -> Verdict:
    """With what the probes show of a failure that needs them, or else with a test for leaks."""
    if sum(x.numel() for x in expected.call.tensors.values()) > MOST_ELEMENTS:
        return amended(verdict, gaps=[*verdict.gaps, "the case is too large to be probed"])
    if verdict.outcome == "fail" and (fault := mistaken_argument(kernel, expected, fixed)):
        return _with_first_cause(verdict, fault)
    try:
        launcher = _Launcher(kernel, expected, fixed)
    except Exception:  # The verdict stands, whatever a further launch does.
        return verdict
    loan = BorrowedArrays({name: x.detach().contiguous() for name, x in launcher.inputs.items()})
    line = json.dumps(verdict.record)
    entry = _core.probe(
        line, loan.memories, launcher.scalars, launcher, launcher.traces_each_launch
    )
    found = replace(verdict_of(*entry), _save=verdict._save)
    # A wrong stride also leads outside a tensor, and says more.
    is_open = not found.record.get("misbehaved") or "never-written" not in found.causes
    is_open &= not any(name.startswith(_RULES) for name in found.causes[:1])
    if verdict.outcome == "fail" and is_open and (fault := overread(kernel, expected)):
        return _with_first_cause(found, fault)
    return found
