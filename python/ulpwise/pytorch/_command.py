"""python -m ulpwise.pytorch: one suite on every back end of this machine, with one report."""

import argparse
import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import NamedTuple

import torch

from .. import pytorch
from ..__main__ import PROGRAM
from .._core import BadInput
from .._kernels.kernel import Declined
from .._suites import run_suite
from .._verdicts.results import Ledger
from ..replay import keywords_in
from ._libraries import LIBRARIES, preferring

GPU_ONLY = ("efficient_", "cudnn_", "flex_", "tuned_")


def absence(name: str) -> str | None:
    """Why this machine does not have that back end."""
    if name.startswith(GPU_ONLY) and not torch.cuda.is_available():
        return "it needs a GPU"
    if name.startswith("cudnn_") and torch.version.hip:
        return "it needs CUDA"
    try:
        if name in LIBRARIES:
            with preferring(*LIBRARIES[name]):
                pass
    except Declined as reason:
        return str(reason)
    return None


class Ran(NamedTuple):
    summary: str
    is_healthy: bool  # Its process can be used again.
    takes_nothing: bool = False


def run_one(name: str, suite: str, keywords: dict[str, str]) -> Ran:
    subject = getattr(pytorch, name)
    results = run_suite(subject, suite, **{"op": subject.op} | keywords)
    outcomes = {verdict.outcome for verdict in results.verdicts}
    lines = [line for line in results.summary.splitlines() if not line.startswith("report")]
    return Ran("\n".join(lines), "crashed" not in outcomes, outcomes == {"declined"})


def run_all(
    names: list[str], suite: str, out: Path, keywords: dict[str, str]
) -> tuple[list[Path], bool]:
    """The folders of the back ends that took a case, and whether any process died.

    A GPU fault ends its process or leaves it useless, so the next back end gets a new one.
    """
    folders, died, pool = [], False, None
    for name in names:
        if reason := absence(name):
            print(f"{name}: not run, since {reason}", flush=True)
            continue
        pool = pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        try:
            ran = pool.submit(run_one, name, suite, keywords | {"out": str(out / name)}).result()
        except BrokenProcessPool:
            ran, died = Ran(f"{name}: its process died", is_healthy=False), True
        if ran.takes_nothing:
            print(f"{name}: not judged, since it declines every case", flush=True)
        else:
            print(ran.summary, flush=True)
            folders.append(out / name)
        if not ran.is_healthy:
            pool.shutdown()
            pool = None
    return folders, died


def main() -> int:
    parser = argparse.ArgumentParser(
        "python -m ulpwise.pytorch",
        description="Runs a suite on every PyTorch back end that this machine has.",
        epilog="Other flags are those of ulpwise run, such as --contract, --resume and --strict.",
        allow_abbrev=False,
    )
    parser.add_argument("--suite", action="append", help="a built-in suite or a file (standard)")
    parser.add_argument("--out", type=Path, default=Path("pytorch-report"), metavar="DIR")
    parser.add_argument(
        "--kernel", action="append", metavar="NAMES", help="only these, separated by commas"
    )
    given, rest = parser.parse_known_args()
    named = ",".join(given.kernel).split(",") if given.kernel else []
    names = list(dict.fromkeys(named)) or pytorch.__all__
    if unknown := [name for name in names if name not in pytorch.__all__]:
        parser.error(f"no kernel {unknown[0]!r}; choose from {', '.join(pytorch.__all__)}")
    suite, *others = given.suite or ["standard"]
    if others:
        parser.error("give one suite; a suite can include others")
    try:
        keywords = keywords_in(rest)
        (given.out / "index.html").unlink(missing_ok=True)
        folders, died = run_all(names, suite, given.out, keywords)
    except BadInput as error:
        print(f"ulpwise: {error}", file=sys.stderr)
        return 2
    # The report must not be green without a back end that the user named.
    for name in [name for name in named if given.out / name not in folders]:
        folders.append(given.out / f"{name}-not-judged")
        with Ledger(out=folders[-1]) as ledger:
            ledger.omit(name, "", absence(name) or "it declines every case")
    if not folders:
        return 3
    report = given.out / "index.html"
    status = subprocess.call([PROGRAM, "report", *folders, "--out", report])
    print(f"report: {report}")
    return 1 if died else status
