"""Suites and sweeps for a kernel with a PyTorch reference."""

import dataclasses
import hashlib
from typing import Any

from .._checks import Verdict, as_text
from .._core import BadInput
from .._kernel import Declined
from .._results import Results, results_of
from .expected import Expected
from .gradients import trained
from .judging import expect, judged, sorted_keywords, unjudged
from .launch import launch
from .poison import POISONS
from .trees import Call, Function, name_of
from .variations import VARIED, Case, Example

LEDGER_OPTIONS = ("out", "strict")
_OWN_KEYWORDS = ("kwargs", "free", "fixed", "over")


def _first_line(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0]


class Suite:
    def __init__(
        self, kernel: Function, reference: Function, inputs: Any, keywords: dict[str, Any]
    ) -> None:
        self.kernel, self.reference = kernel, reference
        keywords = {name: value for name, value in keywords.items() if value is not None}
        kwargs, free, fixed, self.over = (keywords.pop(name, None) for name in _OWN_KEYWORDS)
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
        # By id. Those that the user named come first, and show what the kernel takes.
        listed = sorted(self.example.cases(given, self.over), key=lambda pair: not pair[1])
        self.cases = {self._fields(case)["id"]: (case, is_named) for case, is_named in listed}
        self._taken: set[tuple[Any, ...]] = set()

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
        self._taken.add(self.example.layout(case))
        try:
            return judged(expected, calls, self.how, fields)
        except BadInput as error:
            if is_named:
                raise
            return unjudged("inconclusive", str(error), **fields)

    def _declined(self, case: Case, reason: str, fields: dict[str, Any]) -> Verdict:
        if self.example.layout(case) not in self._taken:
            return unjudged("declined", reason, **fields)
        evidence = ["it takes other values of the same shapes, strides and types"]
        fields |= {"causes": ["wrongly-declined"], "evidence": evidence, "misbehaved": True}
        return unjudged("fail", f"it declines: {reason}", **fields)

    def run(self) -> Results:
        verdicts = [v for case_id in self.cases if (v := self._verdict(case_id)) is not None]
        return results_of(verdicts, **self.options)
