"""Judges arrays that the caller already has."""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, cast

import numpy as np

from .. import _core
from .._arrays import Array, numpy_type, synchronise
from . import observers
from .loans import BorrowedArrays
from .spellings import in_own_words

Outcome = Literal["pass", "fail", "inconclusive", "declined", "crashed"]

JUDGING_OPTIONS = (
    "oracle",
    "precision",
    "sample",
    "atol",
    "rtol",
    "tolerance_reference",
    "gate",
    "profile",
)


@dataclass(frozen=True)
class Verdict(observers.Finding):
    """Its str() is the full account. It is true only for a pass."""

    outcome: Outcome
    record: dict[str, Any] = field(repr=False)
    _account: str = field(repr=False)
    # Of one that is no pass: writes what was judged as a capture.
    _save: Callable[[Path], None] | None = field(default=None, repr=False, compare=False)

    @property
    def budget_used(self) -> float:
        return float(self.record["budget_used"])

    @property
    def causes(self) -> list[str]:
        return list(self.record["causes"])

    @property
    def gaps(self) -> list[str]:
        """What was asked for and not checked, a sentence each."""
        return list(self.record.get("gaps", []))

    def __bool__(self) -> bool:
        return self.outcome == "pass"

    def __str__(self) -> str:
        return self._account.rstrip()

    def _repr_html_(self) -> str:
        return _core.html_fragment([json.dumps(self.record)])


def verdict_of(line: str, outcome: str, account: str) -> Verdict:
    return Verdict(cast(Outcome, outcome), json.loads(line), account)


def amended(verdict: Verdict, **fields: Any) -> Verdict:
    """With those fields in its record."""
    entry = _core.entry_of(json.dumps(verdict.record | fields))
    return replace(verdict_of(*entry), _save=verdict._save)


def as_text(value: Any) -> str:
    if isinstance(value, list | tuple | range):
        return ",".join(as_text(item) for item in value)
    if isinstance(value, os.PathLike):
        return str(os.fspath(value))
    return str(value.item() if hasattr(value, "shape") and value.shape == () else value)


def ranges_text(ranges: Mapping[str, Any]) -> str:
    """As the key `within` has them."""
    return "+".join(f"{name}:{as_text(ends).replace(',', ':')}" for name, ends in ranges.items())


class Arguments:
    """Keywords sorted into tensors, keys and options."""

    def __init__(self, op: str, keywords: dict[str, Any]) -> None:
        tensor_names, _ = _core.names_of(op)
        self.arrays: dict[str, Any] = {}
        self.keys = {"op": op}
        self.options: dict[str, str] = {}
        for name, value in in_own_words(op, keywords).items():
            if value is None:
                continue
            if name in tensor_names or getattr(value, "ndim", 0) > 0:
                # A Python number among scales is what a kernel would get: an fp32.
                self.arrays[name] = np.float32(value) if type(value) in (int, float) else value
            else:
                (self.options if name in JUDGING_OPTIONS else self.keys)[name] = as_text(value)


def check(op: str, /, **keywords: Any) -> Verdict:
    """Judges the outputs among the keywords.

    They are the operation's tensors and keys, and contract, arch, profile, convention, oracle,
    precision, sample, atol, rtol, tolerance_reference and gate. PyTorch's spellings work too, and
    `where` marks the rows to judge. Raises BadInput.
    """
    synchronise()
    return observers.handed_over(judged(op, **keywords))


def judged(op: str, /, **keywords: Any) -> Verdict:
    """For a verdict that is a part of another result, which the user is to assert."""
    given = Arguments(op, keywords)
    loan = BorrowedArrays(given.arrays, given.options.get("oracle", "auto"))
    return verdict_of(*_core.check(loan.memories, given.keys, given.options, loan.places))


def _assert(op: str, keywords: dict[str, Any]) -> Verdict:
    __tracebackhide__ = True
    verdict = check(op, **keywords)
    stored = {name: value for name, value in keywords.items() if name not in JUDGING_OPTIONS}
    _asserted(verdict or replace(verdict, _save=lambda path: save_capture(path, op, **stored)))
    return verdict


def check_sdpa(**keywords: Any) -> Verdict:
    return check("sdpa", **keywords)


def check_sdpa_backward(**keywords: Any) -> Verdict:
    return check("sdpa-backward", **keywords)


def check_softmax(**keywords: Any) -> Verdict:
    return check("softmax", **keywords)


def check_gemm(**keywords: Any) -> Verdict:
    return check("gemm", **keywords)


def _asserted(verdict: Verdict) -> Verdict:
    __tracebackhide__ = True
    observers.show(verdict)
    if not verdict:
        raise AssertionError(str(verdict))
    return verdict


def assert_sdpa(**keywords: Any) -> Verdict:
    """Raises AssertionError, with the diagnosis, unless the verdict is a pass."""
    return _assert("sdpa", keywords)


def assert_sdpa_backward(**keywords: Any) -> Verdict:
    """As assert_sdpa."""
    return _assert("sdpa-backward", keywords)


def assert_softmax(**keywords: Any) -> Verdict:
    """As assert_sdpa."""
    return _assert("softmax", keywords)


def assert_gemm(**keywords: Any) -> Verdict:
    """As assert_sdpa."""
    return _assert("gemm", keywords)


def reference(op: str, /, **keywords: Any) -> dict[str, Array]:
    """The correctly rounded outputs, by name. Outputs that are given lend only type and shape."""
    given = Arguments(op, keywords)
    loan = BorrowedArrays(given.arrays)
    outputs = _core.reference(loan.memories, given.keys, given.options)
    return {
        name: np.frombuffer(data, np.uint8).view(numpy_type(type_name)).reshape(shape)
        for name, (type_name, shape, data) in outputs.items()
    }


def save_capture(path: str | os.PathLike[str], op: str, /, **keywords: Any) -> None:
    """Writes a capture for `ulpwise check`."""
    given = Arguments(op, keywords)
    loan = BorrowedArrays(given.arrays)
    _core.save_capture(os.fspath(path), loan.memories, given.keys | given.options)
