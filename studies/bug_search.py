"""Whether the fixed cases and a search find each public bug, given only an ordinary example.

A failure counts only if the bug's sound twin passes that case. The twins are searched too.
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from tempfile import TemporaryDirectory

import ulpwise

from .bugs import all_bugs
from .bugs.bug import Bug
from .tables import Result, first_cause, listing, outcomes_by

BUGS = all_bugs()


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--seconds", type=float, default=20, help="of search for each kernel")
    parser.set_defaults(device="cpu", case_limit=140)


def cases(given: Namespace) -> list[Result]:
    forms = "faulty", "sound"
    return [{"group": group, "name": name, "form": form} for form in forms for group, name in BUGS]


def twin_passes(bug: Bug, failure: ulpwise.Verdict) -> bool:
    keys = {k: v for k, v in failure.record["problem"].items() if k not in ("op", "reference")}
    keywords = bug.keywords | keys | {"save_failures": False}
    twin = bug.kernel_that_is("sound")
    return not ulpwise.run_suite(twin, bug.reference, *bug.example(), **keywords).failures


def judge(given: Namespace, group: str, name: str, form: str) -> Result:
    bug = BUGS[group, name]
    with TemporaryDirectory() as folder:
        keywords = bug.keywords | {"seconds": given.seconds or None, "save_failures": folder}
        results = ulpwise.run_suite(
            bug.kernel_that_is(form), bug.reference, *bug.example(), **keywords
        )
    real = (each for each in results.failures if form == "sound" or twin_passes(bug, each))
    if (first := next(real, None)) is None:
        return {"outcome": "passed" if results else "not green", "details": results.summary}
    stage = "search" if first.record["name"] == "search" else "fixed case"
    stage = "example" if first is results.verdicts[0] else stage
    found = {"keys": str(first.record["problem"]), "details": first_cause(first)}
    return found | {"outcome": f"failed: {stage}", "account": str(results)}


def tables(results: list[Result]) -> Iterator[str]:
    rows = [each | {"row": f"{each['group']}, {each['form']}"} for each in results]
    yield outcomes_by(rows, "row", "Set")
    has_failed = {each["case"]: each["outcome"].startswith("failed") for each in results}
    wrong = (each for each in results if has_failed[each["case"]] != (each["form"] == "faulty"))
    yield listing(wrong, "Missed, or sound and failed", "outcome", "keys", "details")
