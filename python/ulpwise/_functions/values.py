"""Outputs and a trace, as a problem for the oracle."""

import json
from dataclasses import replace
from typing import Any

from .. import _core
from .._verdicts.checks import JUDGING_OPTIONS, Verdict, as_text, verdict_of
from .._verdicts.loans import BorrowedArrays
from .expected import Expected
from .gradients import LOSS_GRADIENT, unscaled

KEYS = ("contract", "arch")


class Problem:
    """That `got` is what the reference computes."""

    def __init__(
        self, expected: Expected, got: dict[str, Any], how: dict[str, Any], kernel: str
    ) -> None:
        forward = (*expected.returned.values(), *expected.written.values())
        gradients = {name: y for name, y in got.items() if name not in forward}
        if expected.is_loss and (stored := unscaled(gradients)):
            got = got | stored
            instead = [(dy, dy / LOSS_GRADIENT) for dy in expected.traced_incoming.values()]
        else:
            # A narrower output got its incoming gradient in its own type.
            instead = [
                (dy, dy.to(got[name].dtype).to(dy.dtype))
                for name, dy in expected.traced_incoming.items()
                if name in got and got[name].element_size() < dy.element_size()
            ]
        traced = expected.trace.problem(expected.wanted, got, instead)
        self.tensors = traced.tensors
        self.reads_outputs = traced.reads_outputs
        self.operands = {name: x for name, x in traced.tensors.items() if name not in got}
        # A formula that reads a kernel's own choices is no reference for the next.
        self._keeper = None if instead or traced.reads_outputs else expected.keeper
        self.options = {name: as_text(how[name]) for name in JUDGING_OPTIONS if name in how}
        self._diagnose = {} if how.get("diagnose", True) else {"diagnose": "false"}
        self.keys = {name: as_text(how[name]) for name in KEYS if name in how}
        self.keys |= {"op": "formula", "formula": traced.formula, "kernel": kernel}

    def verdict(self, **options: str) -> Verdict:
        options = self._diagnose | options
        if self._keeper is not None and not options:
            outputs = {name: y for name, y in self.tensors.items() if name not in self.operands}
            return verdict_of(*self._keeper.check(self.operands, outputs, self.keys, self.options))
        loan = BorrowedArrays(self.tensors, self.options.get("oracle", "auto"))
        return verdict_of(
            *_core.check(loan.memories, self.keys, self.options | options, loan.places)
        )

    def holding(self, verdict: Verdict) -> Verdict:
        """That of other inputs, less the causes that do not predict these outputs."""
        loan = BorrowedArrays(self.tensors, self.options.get("oracle", "auto"))
        entry = _core.hold_causes(json.dumps(verdict.record), loan.memories, self.keys, loan.places)
        return replace(verdict_of(*entry), _save=verdict._save)
