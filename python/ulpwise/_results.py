"""The verdicts of many cases, and their files."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path

from . import _core
from ._checks import Verdict

FAILURES_SHOWN = 3


@dataclass(frozen=True)
class Results:
    """It is true where the command would exit with 0. Its str() starts with the summary."""

    verdicts: list[Verdict] = field(repr=False)
    failures: list[Verdict] = field(repr=False)
    exit_status: int
    summary: str

    def __bool__(self) -> bool:
        return self.exit_status == 0

    def __str__(self) -> str:
        shown, rest = self.failures[:FAILURES_SHOWN], len(self.failures) - FAILURES_SHOWN
        more = [f"{rest} more are in .failures"] if rest > 0 else []
        return "\n\n".join([self.summary, *map(str, shown), *more])

    def _repr_html_(self) -> str:
        return _core.html_fragment([json.dumps(verdict.record) for verdict in self.verdicts])


def results_of(
    verdicts: list[Verdict], out: str | os.PathLike[str] | None = None, strict: bool = False
) -> Results:
    """With `out`, it writes the records and the HTML report to that folder."""
    lines = [json.dumps(verdict.record) for verdict in verdicts]
    status, summary, report = _core.summarised(lines, strict, out is not None)
    if out is not None:
        Path(out).mkdir(parents=True, exist_ok=True)
        Path(out, "results.jsonl").write_text("".join(f"{line}\n" for line in lines), "utf-8")
        Path(out, "index.html").write_text(report, "utf-8")
    failures = [verdict for verdict in verdicts if verdict.outcome in ("fail", "crashed")]
    return Results(verdicts, failures, status, summary.rstrip())
