"""Suites, sweeps and pytest parameters over a Kernel."""

import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from . import _core
from ._adapter import Adapter
from ._autograd import backward_of
from ._checks import JUDGING_OPTIONS, Verdict, as_text, verdict_of
from ._digest import digest_of
from ._kernel import Kernel
from ._origin import function_name, replay_words

SuiteName = str | os.PathLike[str] | None

RUN_OPTIONS = (
    *JUDGING_OPTIONS,
    *("contract", "arch", "out", "resume", "shard", "only", "case", "over"),
    *("shrink", "save_failures", "strict", "expect", "ignore_limits"),
)

# While a replay line looks for its kernel, this sees each run first, and gives it its keywords.
interception: Callable[[Kernel, dict[str, Any]], dict[str, Any]] | None = None

# A kernel that fills a cache or counts its calls is still the same kernel. So the digest that it
# has after a run stands for the one that it had before.
_digest_before: dict[str, str] = {}


@dataclass(frozen=True)
class Results:
    """It is true where the command would exit with 0. Its str() has the failures and a summary."""

    verdicts: list[Verdict] = field(repr=False)
    failures: list[Verdict] = field(repr=False)
    exit_status: int
    summary: str

    def __bool__(self) -> bool:
        return self.exit_status == 0

    def __str__(self) -> str:
        return "\n".join([*map(str, self.failures), self.summary])


def _sorted_keywords(
    adapter: Adapter, suite: SuiteName, keywords: dict[str, Any]
) -> tuple[dict[str, str], dict[str, str]]:
    subject = adapter.kernel
    options = adapter.description | {
        "name": subject.name or function_name(subject),
        "op": subject.op,
        "own_contract": subject.contract,
        "deterministic": str(subject.deterministic),
        "optional_outputs": str("outputs" in adapter.named),
    }
    if suite is not None:
        options["suite"] = os.fspath(suite)
    keys: dict[str, str] = {}
    for name, value in keywords.items():
        if value is not None and not (name == "op" and value == subject.op):
            (options if name in RUN_OPTIONS else keys)[name] = as_text(value)
    return options, keys


def _adapter_for(subject: Kernel, keywords: dict[str, Any]) -> Adapter:
    if not isinstance(subject, Kernel):
        raise TypeError('mark the function with @ulpwise.kernel("sdpa"), or another operation')
    is_backward = keywords.get("op") == f"{subject.op}-backward"
    return Adapter(backward_of(subject) if is_backward else subject)


def _run(subject: Kernel, suite: SuiteName, keywords: dict[str, Any], **manner: str) -> Results:
    adapter = _adapter_for(subject, keywords)
    if interception is not None:
        keywords = interception(subject, keywords)
    replay = replay_words(subject)
    if replay and adapter.kernel is not subject:
        replay.append(f"--op={adapter.kernel.op}")
    options, keys = _sorted_keywords(adapter, suite, keywords)
    options |= manner | {
        "replay": "\n".join(replay),
        "program": _core.__file__,
    }
    if "out" in options:
        digest = digest_of(subject)
        options["content"] = _digest_before.get(digest, digest)
    try:
        status, summary, entries = _core.run(adapter, options, keys, adapter.versions)
    finally:
        if "out" in options:
            _digest_before[digest_of(subject)] = options["content"]
    verdicts = [verdict_of(line, outcome, account) for line, outcome, _, account in entries]
    failures = [verdict for verdict, entry in zip(verdicts, entries, strict=True) if entry[2]]
    return Results(verdicts, failures, status, summary.rstrip())


def run_suite(subject: Kernel, suite: SuiteName = None, /, **keywords: Any) -> Results:
    """As `ulpwise run`, whose flags are the keywords. With no suite, they describe the cases.

    With op="sdpa-backward", a differentiable sdpa kernel runs the backward cases; and so on.
    """
    return _run(subject, suite, keywords)


def sweep(subject: Kernel, name: SuiteName = None, /, **keywords: Any) -> Results:
    """As `ulpwise sweep`: a built-in sweep, a file, or over="key" with that key's values."""
    return _run(subject, name, keywords, sweep="true")


@dataclass(frozen=True)
class SuiteCase:
    """One case of a suite, for pytest."""

    name: str
    _subject: Kernel = field(repr=False)
    _suite: SuiteName = field(repr=False)
    _keywords: dict[str, Any] = field(repr=False)

    def run(self) -> Verdict:
        """Fails the test with the diagnosis, or skips it if the case was not judged.

        A gap or a suite's warning is a Python warning. With strict=True, all of these fail.
        """
        __tracebackhide__ = True
        import pytest

        results = _run(
            self._subject, self._suite, self._keywords | {"case": self.name}, one_of_many="true"
        )
        if results.failures:
            pytest.fail(str(results.failures[0]), pytrace=False)
        verdict = results.verdicts[0]
        remarks = [*verdict.gaps, *verdict.record.get("warnings", [])]
        is_unjudged = verdict.outcome in ("declined", "inconclusive")
        is_unjudged = is_unjudged and not verdict.record.get("must_decline")
        if self._keywords.get("strict") and (remarks or is_unjudged):
            pytest.fail(f"{verdict}\n{results.summary}", pytrace=False)
        for remark in remarks:
            warnings.warn(f"ulpwise: {remark}", stacklevel=2)
        if not verdict:
            pytest.skip(str(verdict))
        return verdict


def parametrize(subject: Kernel, suite: SuiteName = "smoke", /, **keywords: Any) -> Any:
    """Decorates `def test_name(case): case.run()`, to make one test of each case."""
    import pytest

    names = _core.case_names(*_sorted_keywords(_adapter_for(subject, keywords), suite, keywords))
    cases = [SuiteCase(name, subject, suite, keywords) for name in names]
    return pytest.mark.parametrize("case", cases, ids=names)
