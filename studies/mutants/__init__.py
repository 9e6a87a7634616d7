"""A mutation study: small mechanical changes to the Triton kernels of Liger, fla-core and FlagGems.

Each mutant gets its example, then the fixed cases, then a search, until one fails. With
--mutants 0 the unchanged kernels are searched. It needs a GPU, and takes whichever of the
packages liger-kernel, fla-core and flag_gems are installed.
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from ..tables import Result, groups, listing, table, total
from ..workers import GPU_FAULT
from .triton_kernels import SUBJECTS


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--mutants", type=int, default=13, help="of each kernel; the seed draws them")
    add("--seconds", type=float, default=10, help="of search, shared among a kernel's types")
    add("--stop", choices=["example", "fixed", "search"], default="search", help="the last stage")
    add("--save-failures", type=Path, metavar="DIR")
    parser.set_defaults(case_limit=150)


def cases(given: Namespace) -> list[Result]:
    """The kernels take turns, so that a run that is cut short is still a fair sample."""
    names = [name for name, each in SUBJECTS.items() if find_spec(each.module.partition(".")[0])]
    return [
        {"name": name, "kernel": kernel, "slot": slot}
        for slot in range(given.mutants)
        for name in names
        for kernel in SUBJECTS[name].kernels
    ] or [{"name": name} for name in names]


def judge(given: Namespace, name: str, kernel: str = "", slot: int = 0) -> Iterator[Result]:
    from .trial import Trial  # It imports Triton.

    trial = Trial(name, given)
    return trial.of_mutant(kernel, slot) if kernel else trial.of_unchanged()


def tables(results: list[Result]) -> Iterator[str]:
    drawn = [each for each in results if each.get("change")]
    rows = [
        (outcome, len(group), total(group, "by_tolerance"))
        for outcome, group in sorted(groups(drawn, "outcome").items())
    ]
    yield table([f"Of {len(drawn)} mutants", "Count", "Rejected by the library's tolerance"], rows)
    found = [each for each in drawn if each["outcome"].startswith("found")]
    yield listing(found, "Found", "source", "change", "cause")
    others = [each for each in drawn if each not in found and each["outcome"] != GPU_FAULT]
    yield listing(others, "Not found", "outcome", "source", "change")
    yield listing(
        (each for each in results if "kernel" not in each), "Unchanged", "outcome", "details"
    )
