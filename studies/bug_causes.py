"""Gives each public bug the input that shows it, and lists its diagnosis beside its true cause.

Whether the two agree is for a reader to say.
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

import ulpwise

from .bug_search import BUGS
from .tables import Result, first_cause, listing, outcomes_by

SUITE_KEYWORDS = ("free", "fixed", "within", "finite")


def add_options(parser: ArgumentParser) -> None:
    parser.set_defaults(device="cpu")


def cases(given: Namespace) -> list[Result]:
    return [{"group": group, "name": name} for group, name in BUGS]


def judge(given: Namespace, group: str, name: str) -> Result:
    bug = BUGS[group, name]
    keywords = {key: value for key, value in bug.keywords.items() if key not in SUITE_KEYWORDS}
    sound, faulty = (
        ulpwise.check_kernel(bug.kernel_that_is(form), bug.reference, *bug.trigger(), **keywords)
        for form in ("sound", "faulty")
    )
    found = {"truth": bug.cause, "details": first_cause(faulty), "account": str(faulty)}
    return found | {"outcome": faulty.outcome, "twin": sound.outcome}


def tables(results: list[Result]) -> Iterator[str]:
    yield outcomes_by(results, "group", "Set")
    yield listing(results, "Bug", "outcome", "twin", "truth", "details")
