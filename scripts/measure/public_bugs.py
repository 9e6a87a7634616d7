"""Public bugs, emulated on the CPU: whether a search finds each, and what a diagnosis says of it.

python scripts/measure/public_bugs.py search [--seconds 20]
python scripts/measure/public_bugs.py causes
"""

import argparse
import collections
import functools
import tempfile
from typing import Any, NamedTuple

import torch
import ulpwise
from emulated_bugs import causes, search
from workers import Finding, findings

BUGS = {bug.name: bug for bug in (*search.BUGS, *causes.BUGS)}
SUITE_KEYWORDS = ("free", "fixed", "within", "finite")


class Case(NamedTuple):
    name: str
    is_faulty: bool
    seconds: float

    def __str__(self) -> str:
        return f"{self.name} ({'faulty' if self.is_faulty else 'sound'})"


def kernel_of(case: Case) -> Any:
    kernel = BUGS[case.name].kernel
    return functools.wraps(kernel)(functools.partial(kernel, bug=case.is_faulty))


def searched(case: Case) -> Finding:
    """From the ordinary example alone."""
    torch.set_num_threads(1)
    bug = BUGS[case.name]
    with tempfile.TemporaryDirectory() as folder:
        results = ulpwise.run_suite(
            kernel_of(case),
            bug.reference,
            *bug.example(),
            **bug.keywords,
            seconds=case.seconds,
            save_failures=folder,
        )
    if not results.failures:
        return "passed" if results else "not green", results.summary
    names = [verdict.record["name"] for verdict in results.failures]
    first = "example" if "example" in names else "search" if names[0] == "search" else "fixed case"
    return f"failed first: {first}", " | ".join(map(str, results.failures[:2]))


def diagnosed(case: Case) -> Finding:
    """On the input that shows the bug."""
    bug = BUGS[case.name]
    keywords = {key: value for key, value in bug.keywords.items() if key not in SUITE_KEYWORDS}
    verdict = ulpwise.check_kernel(kernel_of(case), bug.reference, *bug.trigger(), **keywords)
    return verdict.outcome, f"{verdict} TRUE CAUSE: {bug.cause}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["search", "causes"])
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--jobs", type=int, default=1)
    given = parser.parse_args()
    bugs, judge = (search.BUGS, searched) if given.study == "search" else (causes.BUGS, diagnosed)
    cases = [Case(bug.name, faulty, given.seconds) for faulty in (True, False) for bug in bugs]
    counts = collections.Counter(
        ("faulty" if case.is_faulty else "sound", outcome)
        for case, (outcome, _) in findings(judge, cases, given.jobs, int(given.seconds) + 120)
    )
    for (kind, outcome), count in sorted(counts.items()):
        print(kind, outcome, count, sep="\t")
