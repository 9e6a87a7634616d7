"""Suites and sweeps for a kernel with a PyTorch reference."""

import dataclasses
import functools
import hashlib
from typing import Any

from .._core import BadInput
from .._kernels.kernel import Declined
from .._verdicts.checks import Verdict, amended, as_text
from .._verdicts.results import LEDGER_OPTIONS, Ledger, Results, short_digest, unjudged
from .expected import Expected
from .gradients import trained
from .judging import expect, judged, sorted_keywords, with_faults
from .launch import launch
from .poison import POISONS
from .trees import Call, Function, name_of
from .variations import VARIED, Case, Example

_OWN_KEYWORDS = ("kwargs", "free", "fixed", "over", "expect")
_JUDGED = ("pass", "fail", "crashed")


def _first_line(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0]


class Suite:
    def __init__(
        self, kernel: Function, reference: Function, inputs: Any, keywords: dict[str, Any]
    ) -> None:
        self.kernel, self.reference = kernel, reference
        keywords = {name: value for name, value in keywords.items() if value is not None}
        kwargs, free, fixed, self.over, self.expect = (keywords.pop(k, None) for k in _OWN_KEYWORDS)
        self.options = {name: keywords.pop(name) for name in LEDGER_OPTIONS if name in keywords}
        sizes = [size for dims in dict(free or {}).values() for size in dims.split() if size != "_"]
        given = {key: keywords.pop(key) for key in (*VARIED, *sizes) if key in keywords}
        others = *_OWN_KEYWORDS, *LEDGER_OPTIONS, *VARIED, *dict.fromkeys(sizes)
        asked, self.how = sorted_keywords(keywords, *others)

        # A reference that does not take the example is bad input, and starts no run.
        call = Call.of(reference, inputs, kwargs)
        call = trained(call) if asked.backward else call
        expected = Expected(reference, call, asked)
        self.asked = dataclasses.replace(asked, where=expected.masks or None, resizes=True)
        fixed = [fixed] if isinstance(fixed, str) else list(fixed or ())
        self.example = Example(call, free or {}, [*fixed, *expected.filled])
        listed = self.example.cases(given, self.over)
        self.cases = {self._fields(case)["id"]: (case, is_named) for case, is_named in listed}

    def _fields(self, case: Case) -> dict[str, Any]:
        keys = {key: as_text(value) for key, value in case.items()}
        words = {k: f"{k}={v}" for k, v in keys.items() if case[k] != VARIED.get(k, [None])[0]}
        fields: dict[str, Any] = {
            "kernel": name_of(self.kernel),
            "name": " ".join(words.values()) or "example",
            "problem": keys | {"op": "formula", "reference": name_of(self.reference)},
        }
        fields["id"] = hashlib.sha256(repr(fields["problem"]).encode()).hexdigest()[:16]
        if self.over is not None:
            series = " ".join(word for key, word in words.items() if key != self.over)
            fields["sweep"] = {"key": self.over, "series": series, "value": float(case[self.over])}
        return fields

    def _verdict(self, case_id: str) -> Verdict | None:
        """None for a variation that lies outside what the reference is defined on."""
        case, is_named = self.cases[case_id]
        fields, call = self._fields(case), self.example.made(case)
        try:
            asked = dataclasses.replace(self.asked, seed=case["seed"])
            expected = expect(self.reference, call, asked)
        except BadInput as error:
            return unjudged("inconclusive", str(error), **fields)
        except Exception as error:
            if not is_named and any(case[size] != n for size, n in self.example.sizes.items()):
                return None
            return unjudged("inconclusive", f"the reference raises {_first_line(error)}", **fields)
        if case["inputs"] == "signed" and not (is_named or expected.is_defined):
            return None
        try:
            calls = [launch(self.kernel, expected, poison) for poison in POISONS]
        except Declined as reason:
            return self._declined(case, str(reason), fields)
        except Exception as error:
            return unjudged("crashed", _first_line(error), **fields)
        if self.expect == "declined":
            fault = "not-declined", "the kernel accepted a case that it must decline"
            return with_faults(unjudged("fail", "it misbehaves", **fields), [fault])
        try:
            return judged(expected, calls, self.how, fields)
        except BadInput as error:
            if is_named:
                raise
            return unjudged("inconclusive", str(error), **fields)

    def _takes(self, case: Case) -> bool:
        try:
            expected = expect(self.reference, self.example.made(case), self.asked)
            launch(self.kernel, expected, POISONS[0])
        except Exception:
            return False
        return True

    def _declined(self, case: Case, reason: str, fields: dict[str, Any]) -> Verdict:
        """A kernel's range is one of shapes, strides and types, and not of values."""
        plain = self.example.with_own_values(case)
        if self.expect == "runs":
            evidence = "it must run"
        elif self.expect in ("declined", "anything") or case == plain or not self._takes(plain):
            return unjudged("declined", reason, **fields)
        else:
            evidence = "it takes other values of the same shapes, strides and types"
        fault = "wrongly-declined", evidence
        return with_faults(unjudged("fail", f"it declines: {reason}", **fields), [fault])

    def run(self, only: str | None = None) -> Results:
        """`only` is the id of one case, whose test keeps a file of its own among the others'."""
        asked, kernel, options = self.asked, name_of(self.kernel), dict(self.options)
        how = sorted(
            (key, as_text(each)) for key, each in self.how.items() if key != "save_failures"
        )
        configuration = repr((how, asked.backward, asked.overwrites, self.expect))
        cases = self.cases if only is None else {only: self.cases[only]}
        if only is not None:
            options["part"] = f"{short_digest(kernel, configuration)}-{only}"
            options["shared_baseline"] = options.pop("baseline", None)
        with Ledger(
            planned=dict.fromkeys(cases, kernel),
            configuration=configuration,
            code=(self.kernel, self.reference, self.example.call.values, vars(asked)),
            rerun=self._verdict,
            **options,
        ) as ledger:
            for case_id, (_, is_named) in cases.items():
                if not ledger.wants(case_id):
                    continue
                if (verdict := self._verdict(case_id)) is None:
                    ledger.leave_out(case_id)
                    continue
                if only is not None and verdict.outcome not in _JUDGED and not self._is_ever_judged:
                    verdict = amended(verdict, omissions=["nothing passed"])
                if is_named:
                    ledger.add(verdict, "case", self.expect)
                else:
                    ledger.add(verdict)
        return ledger.results

    @functools.cached_property
    def _is_ever_judged(self) -> bool:
        """Tests that are all skipped would look green."""
        verdicts = map(self._verdict, self.cases)
        return any(each is not None and each.outcome in _JUDGED for each in verdicts)

    def names(self) -> dict[str, str]:
        """Of the cases, by id."""
        return {case_id: self._fields(case)["name"] for case_id, (case, _) in self.cases.items()}
