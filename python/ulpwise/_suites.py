"""Suites, sweeps and pytest parameters over a Kernel."""

import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from . import _core, _observers
from ._adapter import Adapter
from ._autograd import backward_of
from ._checks import JUDGING_OPTIONS, Verdict, as_text, verdict_of
from ._digest import digest_of
from ._functions import run_against
from ._kernel import Kernel
from ._origin import function_name, replay_words
from ._results import Results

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


def _key_text(name: str, value: Any) -> str:
    """A list of families or layouts is several values. One family and its exceptions are one."""
    is_list = name in ("inputs", "strides") and isinstance(value, list | tuple)
    if is_list and sum(":" not in str(item).partition("+")[0] for item in value) > 1:
        return "\n".join(map(str, value))
    return as_text(value)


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
            (options if name in RUN_OPTIONS else keys)[name] = _key_text(name, value)
    return options, keys


def _adapter_for(subject: Kernel, keywords: dict[str, Any]) -> Adapter:
    if not isinstance(subject, Kernel):
        raise TypeError('mark the function with @ulpwise.kernel("sdpa"), or another operation')
    is_backward = keywords.get("op") == f"{subject.op}-backward"
    return Adapter(backward_of(subject) if is_backward else subject)


def _run(
    subject: Kernel,
    suite: SuiteName,
    keywords: dict[str, Any],
    part: "tuple[_core.Expansion | None, int]" = (None, 0),
    **manner: str,
) -> Results:
    adapter = _adapter_for(subject, keywords)
    if interception is not None:
        keywords, part = interception(subject, keywords), (None, 0)
    keywords = {"save_failures": _observers.failures_folder()} | keywords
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
        status, summary, entries = _core.run(adapter, options, keys, adapter.versions, *part)
    finally:
        if "out" in options:
            _digest_before[digest_of(subject)] = options["content"]
    verdicts = [verdict_of(line, outcome, account) for line, outcome, _, account in entries]
    failures = [verdict for verdict, entry in zip(verdicts, entries, strict=True) if entry[2]]
    for verdict in verdicts:
        _observers.show(verdict)
    return Results(verdicts, failures, status, summary.rstrip())


def _require_no_example(example: tuple[Any, ...]) -> None:
    if example:
        raise TypeError("example inputs follow a reference, not a suite")


def run_suite(subject: Any, suite: Any = None, /, *example: Any, **keywords: Any) -> Results:
    """As `ulpwise run`, whose flags are the keywords. With no suite, they describe the cases.

    Any function may be given with a PyTorch reference in place of the suite, and example inputs.
    With op="sdpa-backward", a differentiable sdpa kernel runs the backward cases; and so on.
    """
    if callable(suite):
        return run_against(subject, suite, example, keywords)
    _require_no_example(example)
    return _run(subject, suite, keywords)


def sweep(subject: Any, name: Any = None, /, *example: Any, **keywords: Any) -> Results:
    """As `ulpwise sweep`: a built-in sweep, a file, or over="key" with that key's values.

    As for run_suite, a reference and example inputs may stand in place of the name.
    """
    if callable(name):
        return run_against(subject, name, example, {"over": "magnitude"} | keywords)
    _require_no_example(example)
    return _run(subject, name, keywords, sweep="true")


@dataclass(frozen=True)
class SuiteCase:
    """One case of a suite, for pytest."""

    name: str
    _subject: Kernel = field(repr=False)
    _suite: SuiteName = field(repr=False)
    _keywords: dict[str, Any] = field(repr=False)
    _part: tuple[_core.Expansion | None, int] = field(default=(None, 0), repr=False, compare=False)

    def run(self) -> Verdict:
        """Fails the test with the diagnosis, or skips it if the case was not judged.

        A gap or a suite's warning is a Python warning. With strict=True, all of these fail.
        """
        __tracebackhide__ = True
        import pytest

        results = _run(
            self._subject,
            self._suite,
            self._keywords | {"case": self.name},
            self._part,
            one_of_many="true",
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


def _readable(group: str, keys: dict[str, str]) -> str:
    return "-".join(
        [group, *(f"{key}={value}" for key, value in keys.items() if key != "op")]
    ).lstrip("-")


def parametrize(
    subject: Kernel,
    suite: SuiteName = "smoke",
    /,
    *,
    ids: Literal["hash", "keys"] = "hash",
    **keywords: Any,
) -> Any:
    """Decorates `def test_name(case): case.run()`, to make one test of each case.

    A test's id is its group and a hash of its keys, or with ids="keys" the keys themselves.
    """
    import pytest

    if ids not in ("hash", "keys"):
        _core.refuse_unknown("ids", ids, ["hash", "keys"])
    expansion = _core.Expansion(*_sorted_keywords(_adapter_for(subject, keywords), suite, keywords))
    listed = expansion.cases()
    cases = [
        SuiteCase(name, subject, suite, keywords, (expansion, i))
        for i, (name, _, _) in enumerate(listed)
    ]
    names = [name if ids == "hash" else _readable(group, keys) for name, group, keys in listed]
    return pytest.mark.parametrize("case", cases, ids=names)
