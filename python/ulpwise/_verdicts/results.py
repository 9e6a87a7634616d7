"""The verdicts of many cases, and the ledger that keeps them as they come."""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from .. import _core
from . import observers
from .checks import Verdict, amended, as_text, verdict_of
from .loans import BorrowedArrays

FAILURES_SHOWN = 3
LEDGER_OPTIONS = ("out", "resume", "shard", "baseline", "strict")


@dataclass(frozen=True)
class Results(observers.Finding):
    """It is true where the command would exit with 0. Its str() starts with the summary."""

    verdicts: list[Verdict] = field(repr=False)
    failures: list[Verdict] = field(repr=False)
    exit_status: int
    summary: str

    def __bool__(self) -> bool:
        return self.exit_status == 0

    def __str__(self) -> str:
        shown, rest = self.failures[:FAILURES_SHOWN], len(self.failures) - FAILURES_SHOWN
        more = [f"{rest} more failures are in .failures"] if rest > 0 else []
        return "\n\n".join([self.summary, *map(str, shown), *more])

    def _repr_html_(self) -> str:
        return _core.html_fragment([json.dumps(verdict.record) for verdict in self.verdicts])


def results_from(outcomes: "_core.Outcomes") -> Results:
    status, summary, entries, alarms = outcomes
    verdicts = [verdict_of(*entry) for entry in entries]
    failures = [verdict for verdict, is_alarm in zip(verdicts, alarms, strict=True) if is_alarm]
    return Results(verdicts, failures, status, summary.rstrip())


def short_digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def unjudged(outcome: str, reason: str, **fields: Any) -> Verdict:
    """A verdict with no check behind it. `fields` go into its record."""
    record = {"format": 1, "kernel": "", "problem": {}, "budget_used": "nan"}
    line = json.dumps(record | {"outcome": outcome, "reason": reason} | fields)
    return verdict_of(*_core.entry_of(line))


def omission(kernel: str, name: str, reason: str) -> Verdict:
    """For something that the user named and that was not judged. No run that holds it is green."""
    sentence = f"{kernel}{name and f' [{name}]'} was not judged: {reason}"
    case = short_digest(kernel, name, reason)
    return unjudged("inconclusive", reason, kernel=kernel, name=name, id=case, omissions=[sentence])


def saved_if_failed(
    verdict: Verdict, folder: Any, arrays: Any, keys: dict[str, str], options: dict[str, str]
) -> Verdict:
    """With a replay line, if it failed and there is a folder for its capture: this, or pytest's.

    A folder of False keeps nothing.
    """
    folder = observers.failures_folder() if folder is None else folder
    if folder is None or folder is False or verdict.outcome != "fail":
        return verdict
    name = verdict.record["kernel"], verdict.record["id"]
    loan = BorrowedArrays(arrays)
    path = _core.save_failure(os.fspath(folder), name, loan.memories, keys)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    return amended(verdict, replay=_core.shell_command(["ulpwise", "check", path, *flags]))


def shared_options() -> dict[str, str]:
    """What pytest's flags say of every run."""
    return {} if observers.baseline is None else {"shared_baseline": str(observers.baseline)}


@contextlib.contextmanager
def replacing(keywords: Mapping[str, Any], **others: str) -> Iterator[None]:
    """If the block raises before its run starts, what is in `out` does not pass for that run."""
    options = {key: as_text(x) for key in ("out", "shard") if (x := keywords.get(key)) is not None}
    earlier = _core.EarlierResults(options | others)
    try:
        yield
    except BaseException as error:
        earlier.disown(ascii(error))
        raise


class Ledger:
    """A run with no plan, such as an audit, whose keywords are LEDGER_OPTIONS.

    It ends with its `with` block, unfinished if that raises.
    """

    def __init__(self, **keywords: Any) -> None:
        options = {name: as_text(value) for name, value in keywords.items() if value is not None}
        options["configuration"] = short_digest("", [])
        self._kept = _core.Ledger.opened(shared_options() | options)
        self._shown = 0

    def add(
        self, verdict: Verdict, named: Literal["case", "kernel", "nothing"] = "kernel"
    ) -> Verdict:
        """`named` is how much of it the user chose. Returns the verdict as it was stored."""
        line = json.dumps(verdict.record | {"named": named})
        stored = verdict_of(*self._kept.add(line))
        self._shown += 1
        observers.show(stored)
        return stored

    def omit(self, kernel: str, name: str, reason: str) -> None:
        self.add(omission(kernel, name, reason), "case")

    def __enter__(self) -> "Ledger":
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if error is None:
            self._kept.close()
            for verdict in self.results.verdicts[self._shown :]:  # Those that the baseline adds.
                observers.show(verdict)
        else:
            self._kept.abandon()

    @property
    def results(self) -> Results:
        return results_from(self._kept.outcomes())
