"""python -m ulpwise.pytorch: one suite on every back end of this machine, with one report."""

import argparse
import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import torch

from . import BadInput, Declined, pytorch, run_suite
from .__main__ import PROGRAM
from ._pytorch_libraries import LIBRARIES, preferring
from .replay import keywords_in

GPU_ONLY = ("efficient_", "cudnn_", "flex_")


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


def run_one(name: str, suite: str, keywords: dict[str, str]) -> tuple[str, bool]:
    """The summary, and whether the process can be used again."""
    results = run_suite(getattr(pytorch, name), suite, **keywords)
    crashed = any(verdict.outcome == "crashed" for verdict in results.verdicts)
    lines = [line for line in results.summary.splitlines() if not line.startswith("report")]
    return "\n".join(lines), not crashed


def run_all(
    names: list[str], suite: str, out: Path, keywords: dict[str, str]
) -> tuple[list[Path], bool]:
    """The folders of results, and whether any process died.

    A GPU fault ends its process or leaves it useless, so the next back end gets a new one.
    """
    folders, died, pool = [], False, None
    for name in names:
        if reason := absence(name):
            print(f"{name}: not run, since {reason}", flush=True)
            continue
        pool = pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        try:
            task = pool.submit(run_one, name, suite, keywords | {"out": str(out / name)})
            summary, healthy = task.result()
        except BrokenProcessPool:
            summary, healthy, died = f"{name}: its process died", False, True
        print(summary, flush=True)
        folders.append(out / name)
        if not healthy:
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
    parser.add_argument("--suite", default="standard", help="a built-in suite or a file (standard)")
    parser.add_argument("--out", type=Path, default=Path("pytorch-report"), metavar="DIR")
    parser.add_argument("--kernel", metavar="NAMES", help="only these, separated by commas")
    given, rest = parser.parse_known_args()
    names = given.kernel.split(",") if given.kernel else pytorch.__all__
    if unknown := [name for name in names if name not in pytorch.__all__]:
        parser.error(f"no kernel {unknown[0]!r}; choose from {', '.join(pytorch.__all__)}")
    try:
        keywords = keywords_in(rest)
        (given.out / "index.html").unlink(missing_ok=True)
        folders, died = run_all(names, given.suite, given.out, keywords)
    except BadInput as error:
        print(f"ulpwise: {error}", file=sys.stderr)
        return 2
    files = [file for folder in folders for file in folder.glob("*.jsonl") if file.stat().st_size]
    if not files:
        return 1 if died else 3
    report = given.out / "index.html"
    strict = ["--strict"] if keywords.get("strict") == "true" else []
    status = subprocess.call([PROGRAM, "report", *map(str, files), "--out", report, *strict])
    print(f"report: {report}")
    return 1 if died else status
