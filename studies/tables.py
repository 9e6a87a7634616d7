"""Results, and their counts as Markdown tables."""

from collections.abc import Iterable, Sequence
from typing import Any

# A case's own fields, what its study found, and its `case` (name), `outcome` and `seconds`.
Result = dict[str, Any]
LOST = ("crashed", "too slow", "unfinished")


def cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.2g}".rstrip(".")
    if isinstance(value, int):
        return f"{value:,}"
    return " ".join(str(value).split()).replace("|", "\\|")


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Empty if there are no rows."""
    head, *body = (f"| {' | '.join(map(cell, row))} |" for row in (header, *rows))
    return "\n".join([head, "|---" * len(header) + "|", *body]) if body else ""


def having(results: Iterable[Result], field: str) -> list[Result]:
    """In the order of the study's cases."""
    return sorted((each for each in results if field in each), key=lambda each: each["place"])


def groups(results: Iterable[Result], field: str) -> dict[Any, list[Result]]:
    found: dict[Any, list[Result]] = {}
    for each in having(results, field):
        found.setdefault(each[field], []).append(each)
    return found


def count(results: Iterable[Result], *outcomes: str) -> int:
    return sum(each["outcome"] in outcomes for each in results)


def total(results: Iterable[Result], field: str) -> int:
    return sum(each.get(field, 0) for each in results)


def capitalised(words: Iterable[str]) -> list[str]:
    return [word[0].upper() + word[1:] for word in words]


def sums_by(results: list[Result], field: str, title: str, counts: list[str]) -> str:
    """A row for each value of the field, and a column for each count that the results hold."""
    rows = groups(results, field).items()
    sums = ((name, *(total(group, each) for each in counts)) for name, group in rows)
    return table([title, *capitalised(counts)], sums)


def outcomes_by(results: list[Result], field: str, title: str) -> str:
    """A row for each value of the field, and a column for each outcome."""
    outcomes = sorted({each["outcome"] for each in results})
    rows = (
        (name, len(group), *(count(group, outcome) for outcome in outcomes))
        for name, group in groups(results, field).items()
    )
    return table([title, "Cases", *capitalised(outcomes)], rows)


def listing(results: Iterable[Result], title: str, *fields: str) -> str:
    """A row for each result, for reading or labelling."""
    rows = ([each.get(name, "") for name in ("case", *fields)] for each in having(results, "case"))
    return table([title, *capitalised(fields)], rows)


def first_cause(verdict: Any) -> str:
    """The first line of a diagnosis."""
    pairs = zip(verdict.causes, verdict.record.get("evidence", []), strict=False)
    return next((f"{cause}: {evidence}" for cause, evidence in pairs), "none")
