"""An audit's verdicts, and how it shows them."""

import collections
import hashlib
import math
import os
from collections.abc import Callable, Mapping
from typing import Any

from .. import _core
from .._checks import JUDGING_OPTIONS, Arguments, Verdict, amended, verdict_of
from .._core import BadInput
from .._functions import Function
from .._results import Results, results_of, saved_if_failed
from .allowance import Allowance

_WORST_FIRST = ("fail", "inconclusive", "pass")


def _badness(verdict: Verdict) -> tuple[int, float]:
    used = verdict.budget_used
    return _WORST_FIRST.index(verdict.outcome), -(math.inf if math.isnan(used) else used)


class Audit:
    """See audit(). It is true if something passed and nothing failed."""

    def __init__(
        self,
        references: Mapping[Any, Function],
        seconds: float | None,
        out: str | os.PathLike[str] | None,
        keywords: dict[str, Any],
    ) -> None:
        known = (*JUDGING_OPTIONS, "contract", "arch")
        if unknown := [name for name in keywords if name not in known]:
            raise BadInput(f"unknown keyword '{unknown[0]}'; choose from {', '.join(known)}")
        # In the order of the calls. A record's `kernel` is the call, and its `name` the module.
        self.verdicts: list[Verdict] = []
        # By the call and the reason, the paths where it was not judged.
        self.unjudged: dict[tuple[str, str], list[str]] = collections.defaultdict(list)
        self._references = {getattr(k, "_opoverload", k): v for k, v in references.items()}
        self._allowance, self._out, self._keywords = Allowance(seconds), out, keywords
        self._captures = None if out is None else os.path.join(out, "captures")

    def __enter__(self) -> "Audit":
        from .listener import Listener

        self._listener = Listener(self, self._references)
        self._listener.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.stop()
        for key in self._references.keys() - self._listener.used:
            self.leave_out(
                "nowhere", getattr(key, "__name__", str(key)), "it has a reference, but never ran"
            )
        del self._listener
        if self._out is not None:
            results_of(self.verdicts, self._out)

    def leave_out(self, path: str, call: str, reason: str) -> None:
        self.unjudged[call, reason].append(path)

    def admits(self, path: str, call: str, args: Any) -> bool:
        from .._functions.trees import tensors_in

        is_admitted = self._allowance.admits((call, *(x.shape for x in tensors_in(args))))
        if not is_admitted:
            self.leave_out(path, call, "left out to stay within the time allowance")
        return is_admitted

    def _judge(self, path: str, call: str, judge: Callable[[dict[str, str]], Verdict]) -> None:
        # The same call of the same model has the same id in every run.
        earlier = sum((v.record["kernel"], v.record["name"]) == (call, path) for v in self.verdicts)
        digest = hashlib.sha256(f"{path} {call} {earlier}".encode()).hexdigest()[:16]
        try:
            with self._allowance.spending():
                self.verdicts.append(judge({"kernel": call, "name": path, "id": digest}))
        except Exception as error:  # The model must run on, whatever its reference does.
            reason = str(error) if isinstance(error, BadInput) else repr(error)
            self.leave_out(path, call, reason.splitlines()[0])

    def judge_trial(self, path: str, call: str, trial: Callable[..., Verdict]) -> None:
        keywords = self._keywords | {"save_failures": self._captures}
        self._judge(path, call, lambda fields: trial(keywords, **fields))

    def judge_problem(
        self, path: str, call: str, args: Any, translate: Callable[[], tuple[str, dict[str, Any]]]
    ) -> None:
        try:
            op, problem = translate()
        except BadInput as error:
            return self.leave_out(path, call, str(error))

        def judge(fields: dict[str, str]) -> Verdict:
            given = Arguments(op, problem | self._keywords | {"kernel": fields["kernel"]})
            verdict = amended(
                verdict_of(*_core.check(given.memories(), given.keys, given.options)), **fields
            )
            return saved_if_failed(
                verdict, self._captures, given.memories(), given.keys, given.options
            )

        if self.admits(path, op, args):
            self._judge(path, op, judge)

    @property
    def results(self) -> Results:
        return results_of(self.verdicts)

    def __bool__(self) -> bool:
        return bool(self.results)

    def table(self, passes: int | None = None) -> str:
        """A line for each call of each module, worst first, with at most so many that passed."""
        groups: dict[tuple[str, str], list[Verdict]] = collections.defaultdict(list)
        for verdict in sorted(self.verdicts, key=_badness):
            groups[verdict.record["name"], verdict.record["kernel"]].append(verdict)
        rows = [("module", "call", "times", "outcome", "budget", "")]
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
        left_out = sum(map(len, self.unjudged.values()))
        return "\n".join(
            [*lines, self.results.summary + (f"; {left_out} not judged" if left_out else "")]
        )


def audit(
    references: Mapping[Any, Function] | None = None,
    *,
    seconds: float | None = None,
    out: str | os.PathLike[str] | None = None,
    **keywords: Any,
) -> Audit:
    """Judges each attention, GEMM, softmax, norm and loss that PyTorch runs in a `with` block.

    `references` pairs a module, its class or its path with a function that takes the module and
    its arguments, or a custom operator with one that takes its arguments. With `seconds`, calls are
    sampled so that judging stops after that long. `out` is a folder for the records, the report and
    captures of failures. Other keywords are those of check().
    """
    return Audit(references or {}, seconds, out, keywords)
