"""Suites, sweeps and pytest parameters over a Kernel."""

import contextlib
import functools
import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from . import _core
from ._kernels.adapter import Adapter
from ._kernels.autograd import backward_of
from ._kernels.kernel import Kernel
from ._kernels.origin import Run, function_name, replay_words
from ._verdicts import digest, observers
from ._verdicts.checks import JUDGING_OPTIONS, Verdict, as_text, ranges_text
from ._verdicts.results import LEDGER_OPTIONS, Results, replacing, results_from, shared_options

if TYPE_CHECKING:
    from ._functions.subject import Traced

SuiteName = str | os.PathLike[str] | None
Part = tuple[_core.Expansion | None, int]  # One case of an expanded suite, or else the whole.

RUN_OPTIONS = (
    *JUDGING_OPTIONS,
    *LEDGER_OPTIONS,
    *("contract", "arch", "only", "case", "over"),
    *("shrink", "save_failures", "expect", "ignore_limits"),
    *("seconds", "finite", "invariant", "repeat"),
)

# A traced reference's own checks take the rest, and it has no groups and no stated limits.
_NOT_FOR_TRACED = (*JUDGING_OPTIONS, "contract", "arch", "save_failures", "only", "ignore_limits")

# While a replay line looks for its kernel, this sees each run first, and gives it its keywords.
interception: Callable[[Kernel | Run, dict[str, Any]], dict[str, Any]] | None = None


def _key_text(name: str, value: Any) -> str:
    """A list of families or layouts is several values. One family and its exceptions are one."""
    if isinstance(value, Mapping):
        return ranges_text(value)
    is_list = name in ("inputs", "strides") and isinstance(value, list | tuple)
    if is_list and sum(":" not in str(item).partition("+")[0] for item in value) > 1:
        return "\n".join(map(str, value))
    return as_text(value)


def _sorted_keywords(
    adapter: Adapter, suite: SuiteName, keywords: dict[str, Any]
) -> tuple[dict[str, str], dict[str, str]]:
    subject = adapter.kernel
    options = (
        shared_options()
        | adapter.description
        | {
            "name": subject.name or function_name(subject),
            "op": subject.op,
            "own_contract": subject.contract,
            "deterministic": str(subject.deterministic),
            "optional_outputs": str("outputs" in adapter.named),
        }
    )
    if suite is not None:
        options["suite"] = os.fspath(suite)
    if keywords.get("op") is not None:
        options["names_its_op"] = "true"
    if unused := adapter.settings_not_taken(keywords):
        raise _core.BadInput(f"the kernel takes no '{unused[0]}', which would have no effect")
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
    part: Part = (None, 0),
    **manner: str,
) -> Results:
    adapter = _adapter_for(subject, keywords)
    if interception is not None:
        keywords, part = interception(subject, keywords), (None, 0)
    keywords = {"save_failures": observers.failures_folder()} | keywords
    replay = replay_words(subject)
    if replay and adapter.kernel is not subject:
        replay.append(f"--op={adapter.kernel.op}")
    options, keys = _sorted_keywords(adapter, suite, keywords)
    options |= manner | {"replay": "\n".join(replay)}
    return _results_of(adapter, subject, options, keys, part)


def _results_of(
    adapter: "Adapter | Traced",
    code: Any,
    options: dict[str, str],
    keys: dict[str, str],
    part: Part,
) -> Results:
    """Results are reused only while `code` has not changed."""
    options = options | {"program": _core.__file__}
    with contextlib.ExitStack() as run:
        if "out" in options and part[0] is None:
            options["content"] = run.enter_context(digest.running(code))
        results = results_from(_core.run(adapter, options, keys, adapter.versions, *part))
    for verdict in results.verdicts:
        observers.show(verdict)
    return observers.handed_over(results)


def _traced(kernel: Any, reference: Any, example: Any, keywords: dict[str, Any]) -> "Traced":
    from ._functions.subject import VARIED, Traced

    def again(case: dict[str, str]) -> Results:
        unwanted = dict.fromkeys((*LEDGER_OPTIONS, "seconds", "over", "case", "save_failures"))
        alone = _traced(kernel, reference, example, keywords | unwanted)
        alone.keys = VARIED | {key: value for key, value in case.items() if key not in RUN_OPTIONS}
        return _run_traced(alone)

    if interception is not None:
        keywords = interception(Run(kernel, again), keywords)
    for_runner = [name for name in RUN_OPTIONS if name not in _NOT_FOR_TRACED]
    traced = Traced(kernel, reference, example, keywords, for_runner)
    traced.options |= shared_options() | {"replay": "\n".join(replay_words(Run(kernel)))}
    return traced


def _run_traced(traced: "Traced", part: Part = (None, 0)) -> Results:
    manner = {"sweep": str("over" in traced.options and part[0] is None)}
    return _results_of(traced, traced.code, traced.options | manner, traced.keys, part)


def _require_no_example(example: tuple[Any, ...]) -> None:
    if example:
        raise TypeError("example inputs follow a reference, not a suite")


def run_suite(subject: Any, suite: Any = None, /, *example: Any, **keywords: Any) -> Results:
    """As `ulpwise run`, whose flags are the keywords. With no suite, they describe the cases.

    Any function may be given with a PyTorch reference in place of the suite, and example inputs.
    With op="sdpa-backward", a differentiable sdpa kernel runs the backward cases; and so on.
    """
    with replacing(keywords):
        if callable(suite):
            return _run_traced(_traced(subject, suite, example, keywords))
        _require_no_example(example)
        return _run(subject, suite, keywords)


def sweep(subject: Any, name: Any = None, /, *example: Any, **keywords: Any) -> Results:
    """As `ulpwise sweep`: a built-in sweep, a file, or over="key" with that key's values.

    As for run_suite, a reference and example inputs may stand in place of the name.
    """
    with replacing(keywords):
        if callable(name):
            return _run_traced(_traced(subject, name, example, {"over": "magnitude"} | keywords))
        _require_no_example(example)
        return _run(subject, name, keywords, sweep="true")


@dataclass(frozen=True)
class SuiteCase:
    """One case of a suite, for pytest."""

    name: str
    _keywords: dict[str, Any] = field(repr=False)
    _results: Callable[[], Results] = field(repr=False, compare=False)

    def run(self) -> Verdict:
        """Fails the test wherever the whole run would not be green, and says why.

        A case that may go unjudged, or is known to fail, is skipped. A gap is a Python warning.
        """
        __tracebackhide__ = True
        import pytest

        with replacing(self._keywords, test=self.name.rpartition("_")[2]):
            results = self._results()
        verdict = results.verdicts[0]
        if not results:
            pytest.fail(f"{verdict}\n{results.summary}".rstrip(), pytrace=False)
        for gap in verdict.gaps:
            warnings.warn(f"ulpwise: {gap}", stacklevel=2)
        if not verdict:
            pytest.skip(str(verdict))
        return verdict


NamedCase = tuple[str, SuiteCase]  # With its keys, as a test's id.


def _cases_of(subject: Kernel, suite: SuiteName, keywords: dict[str, Any]) -> Iterator[NamedCase]:
    adapter = _adapter_for(subject, keywords)
    options, keys = _sorted_keywords(adapter, suite, keywords)
    if "out" in options:
        options["content"] = digest.digest_of(subject)
    expansion = _core.Expansion(adapter, options, keys)
    for i, (short, readable) in enumerate(expansion.names()):
        run = functools.partial(_run, subject, suite, keywords | {"case": short}, (expansion, i))
        yield readable, SuiteCase(short, keywords, run)


def _cases_against(
    kernel: Any, reference: Any, example: tuple[Any, ...], keywords: dict[str, Any]
) -> Iterator[NamedCase]:
    traced = _traced(kernel, reference, example, keywords)
    if "out" in traced.options:
        traced.options["content"] = digest.digest_of(traced.code)
    expansion = _core.Expansion(traced, traced.options, traced.keys)
    for i, (short, readable) in enumerate(expansion.names()):
        run = functools.partial(_run_traced, traced, (expansion, i))
        yield readable.replace(" ", "-"), SuiteCase(short.rpartition("_")[2], keywords, run)


def parametrize(
    subject: Any,
    suite: Any = "smoke",
    /,
    *example: Any,
    ids: Literal["hash", "keys"] = "keys",
    **keywords: Any,
) -> Any:
    """Decorates `def test_name(case): case.run()`, to make one test of each case.

    As for run_suite, a reference and example inputs may stand in place of the suite.
    A test's id is its group and its keys, or with ids="hash" a hash of the keys.
    """
    import pytest

    with replacing(keywords):
        if ids not in ("hash", "keys"):
            _core.refuse_unknown("ids", ids, ["hash", "keys"])
        if callable(suite):
            cases = list(_cases_against(subject, suite, example, keywords))
        else:
            _require_no_example(example)
            cases = list(_cases_of(subject, suite, keywords))
    chosen = [case.name if ids == "hash" else readable for readable, case in cases]
    return pytest.mark.parametrize("case", [case for _, case in cases], ids=chosen)
