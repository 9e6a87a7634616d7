"""The command, which leaves all that a solution can break to a worker."""

import argparse
import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from .. import _core
from .._verdicts.checks import Verdict, amended, verdict_of
from .._verdicts.results import Ledger, unjudged


def _seconds(text: str) -> float:
    if not 0 <= float(text) <= 1e6:
        raise argparse.ArgumentTypeError(f"{text} is not from 0 to a million seconds")
    return float(text)


def options_in(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m ulpwise.judge",
        description="Judges a solution of KernelBench, SOL-ExecBench or FlashInfer-Bench, and "
        "prints one record in JSON.",
        epilog="This is no sandbox: both files are run, with all your rights.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("problem", type=Path, help="a module with Model, or a definition's JSON file or folder")
    add("solution", type=Path, help="a module with ModelNew, or a solution's JSON file")
    add("--workloads", type=Path, metavar="FILE", help="if they are not in the usual place")
    add("--workload", metavar="UUID", help="only this one")
    add("--dtype", choices=["float32", "float16", "bfloat16"], help="of a module (float32)")
    add("--eval", action="store_true", help="put both modules in eval mode, as dropout needs")
    add("--keep-weights", action="store_true", help="add no noise to constant weights")
    add("--keep-sizes", action="store_true", help="try no size but the problem's own")
    add("--finite", action="store_true", help="try no NaN or infinity among the inputs")
    add("--contract", help="the clauses that the solution may use, such as tf32")
    add("--seconds", type=_seconds, default=3, help="of search, after the fixed cases (3)")
    add("--timeout", type=_seconds, default=300, help="seconds for all, with the build (300)")
    add("--save-failures", type=Path, metavar="DIR", help="keep them there, as captures")
    add("--seed", type=int, default=0)
    return parser.parse_args(words)


def _run_worker(words: list[str], timeout: float) -> tuple[dict[str, Any], int | None]:
    """What it reported, and its exit status, which is None if the time ran out."""
    with tempfile.TemporaryDirectory(prefix="ulpwise-") as folder:
        report = Path(folder, "report.jsonl")
        report.touch()
        command = [sys.executable, "-m", "ulpwise.judge._worker", str(report), *words]
        # What a solution prints is no part of the record, and its compilers end with it.
        worker = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=2, start_new_session=True
        )
        try:
            status = worker.wait(timeout)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(worker.pid, signal.SIGKILL)
            worker.wait()
        whole_lines = report.read_text().split("\n")[:-1]
    return {key: value for line in whole_lines for key, value in json.loads(line).items()}, status


def _verdict_in(report: dict[str, Any], status: int | None, timeout: float) -> Verdict:
    if "record" in report:
        return verdict_of(*_core.entry_of(json.dumps(report["record"])))
    since = report.get("in_solution_since")
    if status is None:
        cause, reason = "hang", f"the limit of {timeout:g} s ran out"
        # The worker's monotonic clock is this one: both are the system's.
        if since is not None and (spent := time.monotonic() - since) < timeout / 2:
            return unjudged("inconclusive", f"{reason}, {spent:.1f} s into a call of the solution")
    else:
        ending = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        cause, reason = "abort", f"its process ended ({ending})"
    if since is not None:
        return unjudged("crashed", f"{reason} in the solution", causes=[cause], evidence=[reason])
    # A stray write may end the process later, but so may a lack of memory.
    return unjudged("inconclusive", f"{reason} outside the solution")


def main(words: list[str]) -> int:
    options = options_in(words)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # To end the worker.
    report, status = _run_worker(words, options.timeout)
    if "bad_input" in report:
        print(f"ulpwise: {report['bad_input']}", file=sys.stderr)
        return 2
    verdict = amended(
        _verdict_in(report, status, options.timeout),
        kernel=str(options.solution),
        replay=_core.shell_command(["python", "-m", "ulpwise.judge", *words]),
    )
    with Ledger() as ledger:
        verdict = ledger.add(verdict, "case")
    print(verdict, file=sys.stderr)
    print(json.dumps(verdict.record))
    return ledger.results.exit_status
