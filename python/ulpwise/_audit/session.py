"""An audit as its user sees it."""

import collections
import contextlib
import math
from collections.abc import Callable, Collection, Mapping
from typing import Any

from .._core import BadInput
from .._verdicts.checks import JUDGING_OPTIONS, Verdict
from .._verdicts.observers import Finding, handed_over
from .._verdicts.results import Results, replacing

_LEDGER_OPTIONS = ("out", "baseline")
_WORST_FIRST = ("fail", "inconclusive", "pass")


def _badness(verdict: Verdict) -> tuple[int, float]:
    used = verdict.budget_used
    return _WORST_FIRST.index(verdict.outcome), -(math.inf if math.isnan(used) else used)


class Audit(Finding):
    """See audit(). It is true once it has ended, if it is green."""

    def __init__(
        self,
        references: Mapping[Any, Callable[..., Any]],
        seconds: float | None,
        overwrites: Collection[str],
        keywords: dict[str, Any],
    ) -> None:
        from .records import AuditRecords

        known = (*JUDGING_OPTIONS, "contract", "arch", *_LEDGER_OPTIONS)
        if unknown := [name for name in keywords if name not in known]:
            raise BadInput(f"unknown keyword '{unknown[0]}'; choose from {', '.join(known)}")
        self._ledger_options = {name: keywords.pop(name, None) for name in _LEDGER_OPTIONS}
        self._records = AuditRecords(references, seconds, overwrites, keywords)
        # In the order of the calls. A record's `kernel` is the call, and its `name` the module.
        self.verdicts: list[Verdict] = self._records.verdicts
        # By the call and the reason, the paths where it was not judged.
        self.unjudged: dict[tuple[str, str], list[str]] = self._records.unjudged

    def __enter__(self) -> "Audit":
        from .._trace import causal_biases
        from .callers import Callers
        from .listener import Listener

        with replacing(self._ledger_options), contextlib.ExitStack() as stack:
            listener = Listener(self._records)
            callers = Callers(listener)
            stack.enter_context(self._records.opened(**self._ledger_options))
            stack.callback(listener.judge_waiting)
            stack.enter_context(callers.tapped())
            stack.enter_context(causal_biases())
            stack.enter_context(listener)
            self._running = stack.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        self._running.__exit__(*error)
        if error[0] is None:
            handed_over(self)

    @property
    def results(self) -> Results:
        return self._records.results

    def __bool__(self) -> bool:
        return bool(self.results)

    def table(self, passes: int | None = None) -> str:
        """A line for each call of each module, worst first, with at most so many that passed."""
        groups: dict[tuple[str, str], list[Verdict]] = collections.defaultdict(list)
        for verdict in sorted(self.verdicts, key=_badness):
            groups[verdict.record["name"], verdict.record["kernel"]].append(verdict)
        rows = [("module", "call", "calls", "outcome", "budget used", "")]
        for (path, call), (worst, *others) in groups.items():
            remark = next(iter(worst.causes), worst.record.get("reason", ""))
            rows.append(
                (
                    path,
                    call,
                    str(1 + len(others)),
                    worst.outcome,
                    f"{worst.budget_used:.2f}",
                    remark,
                )
            )
        shown = len(rows) if passes is None else sum(row[3] != "pass" for row in rows) + passes
        widths = [max(map(len, column)) for column in zip(*rows[:shown], strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows[:shown]]
        if rows[shown:]:
            lines.append(f"and {len(rows[shown:])} more lines that passed, in audit.table()")
        return "\n".join(lines)

    def __str__(self) -> str:
        lines = [self.table(passes=20)]
        for (call, reason), paths in self.unjudged.items():
            where = paths[0] + (f" and {len(paths) - 1} more" if paths[1:] else "")
            lines.append(f"not judged: {call} in {where}: {reason}")
        return "\n".join([*lines, self.results.summary])


def audit(
    references: Mapping[Any, Callable[..., Any]] | None = None,
    *,
    seconds: float | None = None,
    overwrites: Collection[str] = (),
    **keywords: Any,
) -> Audit:
    """Judges each attention, GEMM, softmax, norm and loss that PyTorch runs in a `with` block.

    Compiled code is judged as a whole, against its eager form. `references` pairs a module, its
    class or its path with a function that takes the module and its arguments, or a custom operator
    or a compiled function with one that takes its arguments. `overwrites` names what those may
    write to, though their references do not. With `seconds`, calls are sampled so that judging
    stops after that long. `out` is a folder for the records, the report and captures of failures,
    and `baseline` the results of an earlier audit. Other keywords are those of check().
    """
    with replacing(keywords):
        return Audit(references or {}, seconds, overwrites, keywords)
