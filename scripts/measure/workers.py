"""Runs a study's cases in worker processes, so that a crash or a hang loses one case."""

import multiprocessing
import queue
import signal
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from typing import Any

Finding = tuple[str, str]  # An outcome, and its details.


def _within(seconds: int, judge: Callable[[Any], Finding], case: Any) -> Finding:
    signal.alarm(seconds)  # It ends the process, also inside C++.
    try:
        return judge(case)
    except Exception as error:
        return "crashed", repr(error)
    finally:
        signal.alarm(0)


def findings(
    judge: Callable[[Any], Finding],
    cases: Iterable[Any],
    jobs: int,
    seconds: int,
    start_method: str = "spawn",
) -> Iterator[tuple[Any, Finding]]:
    """Each case as it ends, which is also printed."""
    idle: queue.Queue[ProcessPoolExecutor | None] = queue.Queue()
    for _ in range(jobs):
        idle.put(None)

    def run(case: Any) -> tuple[Any, Finding]:
        worker = idle.get() or ProcessPoolExecutor(1, multiprocessing.get_context(start_method))
        start = time.monotonic()
        try:
            outcome, details = worker.submit(_within, seconds, judge, case).result()
        except BrokenProcessPool:
            outcome = "too slow" if time.monotonic() - start >= seconds else "crashed"
            details = "its process ended"
        # After a GPU fault, every later call in that process fails too.
        if details == "its process ended" or (outcome == "crashed" and "CUDA" in details):
            worker.shutdown()
            worker = None
        idle.put(worker)
        details = " ".join(details.split())[:500]
        print(case, outcome, f"{time.monotonic() - start:.1f} s", details, sep="\t", flush=True)
        return case, (outcome, details)

    with ThreadPoolExecutor(jobs) as threads:
        yield from (done.result() for done in as_completed([threads.submit(run, c) for c in cases]))
