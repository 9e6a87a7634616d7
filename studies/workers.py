"""Runs a study's cases in worker processes, so that a crash or a hang loses only one."""

import argparse
import contextlib
import importlib
import math
import multiprocessing
import os
import signal
import sys
import time
import traceback
from collections.abc import Iterator
from multiprocessing.connection import Connection, wait

from .tables import Result

STARTED = time.monotonic()
GPU_FAULT = "GPU fault"
# A worker is replaced after each fault, and these take seconds to import. None opens the GPU.
PRELOADED = ["torch._dynamo", "triton", "ulpwise._functions.judging"]


def name_of(case: Result) -> str:
    return " ".join(map(str, case.values()))


def forbid_weaker_arithmetic() -> None:
    """PyTorch's defaults allow less than a reference's types state."""
    import torch

    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False


def serve(module: str, given: argparse.Namespace, parent: Connection) -> None:
    """Sends each part of a result as it is known, and then whether it can take another case."""
    import torch

    os.setpgid(0, 0)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    judge = importlib.import_module(module).judge
    while True:
        case, is_healthy = parent.recv(), True
        torch.manual_seed(given.seed)
        try:
            found = judge(given, **case)
            for fields in [found] if isinstance(found, dict) else found:
                parent.send(fields)
            if torch.cuda.is_initialized():
                torch.cuda.synchronize()  # It raises after a fault, as every later call would.
        except Exception as error:
            is_healthy = "CUDA" not in str(error)
            is_fault = not is_healthy and "out of memory" not in str(error)
            if not is_fault:
                traceback.print_exc()
            parent.send({"outcome": GPU_FAULT if is_fault else "crashed", "details": repr(error)})
        parent.send(is_healthy)


class Worker:
    def __init__(self, module: str, given: argparse.Namespace) -> None:
        context = multiprocessing.get_context("forkserver")
        self.pipe, far_end = context.Pipe()
        self.process = context.Process(target=serve, args=(module, given, far_end))
        self.process.start()
        far_end.close()

    def begin(self, place: int, case: Result) -> None:
        self.result, self.start = case | {"case": name_of(case), "place": place}, time.monotonic()
        self.pipe.send(case)

    def has_finished(self, seconds: float) -> bool:
        """A worker that cannot go on is stopped."""
        try:
            while self.pipe.poll():
                if isinstance(message := self.pipe.recv(), bool):
                    if not message:
                        self.stop()
                    return True
                self.result |= message
        except (EOFError, ConnectionError):
            self.result |= {"outcome": "crashed", "details": "its process ended"}
        else:
            if time.monotonic() - self.start < seconds:
                return False
            self.result["outcome"] = "too slow"
        self.stop()
        return True

    def finding(self) -> Result:
        return self.result | {"seconds": time.monotonic() - self.start}

    def stop(self) -> None:
        """With any compiler or program that it started."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        self.pipe.close()


def results(module: str, given: argparse.Namespace, cases: list[Result]) -> Iterator[Result]:
    """Each as it ends. At the time limit or an interrupt, those under way are unfinished."""
    os.environ |= {"OMP_NUM_THREADS": str(given.threads), "TORCHINDUCTOR_COMPILE_THREADS": "1"}
    if given.device == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    multiprocessing.set_forkserver_preload(PRELOADED)
    waiting, end = list(enumerate(cases)), STARTED + (given.limit or math.inf)
    busy: list[Worker] = []
    idle: list[Worker] = []
    try:
        with contextlib.suppress(KeyboardInterrupt):
            while (waiting or busy) and time.monotonic() < end:
                while waiting and len(busy) < given.jobs:
                    busy.append(idle.pop() if idle else Worker(module, given))
                    busy[-1].begin(*waiting.pop(0))
                wait([worker.pipe for worker in busy], timeout=1)
                for worker in [each for each in busy if each.has_finished(given.case_limit)]:
                    busy.remove(worker)
                    idle += [] if worker.pipe.closed else [worker]
                    yield worker.finding()
    finally:
        for worker in busy + idle:
            worker.stop()
    yield from (worker.finding() | {"outcome": "unfinished"} for worker in busy)
