"""Diagnoses 180 faults from public reports, each from one output, and counts how often it is right.

faults/labels.tsv is model-labelled: it says whether a fault's first cause is right. A cause with no
label is listed beside the true one, and is never counted as right.
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

import ulpwise

from .faults import capture_of, rows_of
from .tables import Result, listing, outcomes_by

FAULTS = {(f"set-{row['set']}", row["name"]): row for row in rows_of("faults.tsv")}
LABELS = {(row["fault"], row["cause"]): row["label"] for row in rows_of("labels.tsv")}
DESCRIPTIONS = ("confined", "unexpected-nan")


def add_options(parser: ArgumentParser) -> None:
    parser.set_defaults(device="cpu")


def cases(given: Namespace) -> list[Result]:
    return [{"group": group, "name": name} for group, name in sorted(FAULTS)]


def judge(given: Namespace, group: str, name: str) -> Result:
    fault = FAULTS[group, name]
    captures = (capture_of(fault, is_faulty) for is_faulty in (False, True))
    sound, faulty = (ulpwise.check(op, **keywords) for op, keywords in captures)
    evidence = dict(zip(faulty.causes, faulty.record.get("evidence", []), strict=True))
    cause = next((each for each in faulty.causes if each not in DESCRIPTIONS), None)
    if sound.outcome == "fail":
        outcome = "false alarm on the twin"
    elif faulty.outcome != "fail":
        outcome = "not failed"
    else:
        outcome = LABELS.get((name, cause), "unlabelled") if cause else "no cause"
    said = f"{cause}: {evidence[cause]}" if cause else ""
    return {"outcome": outcome, "truth": fault["cause"], "details": said, "account": str(faulty)}


def tables(results: list[Result]) -> Iterator[str]:
    yield outcomes_by(results, "group", "Faults")
    wrong = (each for each in results if each["outcome"] not in ("right", "no cause"))
    yield listing(wrong, "Fault", "outcome", "truth", "details")
