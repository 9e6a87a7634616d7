"""KernelBench's problems, shrunk, each against itself and then with a gain that is slightly off.

The folder's files are run, so it must be trusted.
"""

import ast
import copy
import math
import os
import runpy
import statistics
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import ulpwise
from torch.utils.flop_counter import FlopCounterMode

from .references import as_type
from .tables import Result, having, listing, outcomes_by, table
from .workers import forbid_weaker_arithmetic

MOST_ELEMENTS, MOST_MULTIPLICATIONS = 2**18, 1e7
# The most for a size, and for a batch. Some networks take images of one size only.
SIZES = [(128, 4), (64, 4), (32, 4), (16, 4), (8, 4), (4, 4), (64, 1), (256, 1)]


class Shrinker(ast.NodeTransformer):
    """Halves each size until it is under a limit, which keeps most of what divides it."""

    def __init__(self, limit: int) -> None:
        self.limit = limit

    def visit_Constant(self, node: ast.Constant) -> ast.Constant:
        while type(node.value) is int and node.value > self.limit:
            node.value //= 2
        return node


def shrunk(source: str, limit: int, batch: int) -> dict[str, Any]:
    tree = ast.parse(source)
    for line in tree.body:
        if isinstance(line, ast.Assign):
            Shrinker(batch if "batch" in ast.unparse(line.targets[0]) else limit).visit(line)
        elif isinstance(line, ast.FunctionDef) and line.name == "get_inputs":
            Shrinker(limit).visit(line)
    scope: dict[str, Any] = {}
    exec(compile(tree, "problem.py", "exec"), scope)
    return scope


def excess(source: str, limit: int, batch: int) -> float:
    """Over 1 if it is too large, and infinite if those sizes do not fit one another."""
    try:
        with torch.device("meta"), FlopCounterMode(display=False) as counter:
            problem = shrunk(source, limit, batch)
            model, inputs = problem["Model"](*problem["get_init_inputs"]()), problem["get_inputs"]()
            tensors = [x for x in (*inputs, model.eval()(*inputs)) if torch.is_tensor(x)]
    except Exception:
        return math.inf
    elements = sum(x.numel() for x in tensors)
    return max(elements / MOST_ELEMENTS, counter.get_total_flops() / 2 / MOST_MULTIPLICATIONS)


def small_problem(source: str) -> dict[str, Any] | None:
    """The first that is small enough, or else the smallest that runs."""
    excesses = {}
    for sizes in SIZES:
        excesses[sizes] = excess(source, *sizes)
        if excesses[sizes] <= 1:
            break
    sizes = min(excesses, key=excesses.__getitem__)
    return shrunk(source, *sizes) if excesses[sizes] < math.inf else None


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--folder", type=Path, default=os.getenv("KERNELBENCH"), help="a checkout ($KERNELBENCH)")
    add("--dtype", default="float32")
    add("--compiled", action="store_true", help="judge torch.compile's result")
    add("--own-sizes", action="store_true", help="time each verdict at the problem's own sizes")
    parser.set_defaults(case_limit=60)


def folder_of(given: Namespace) -> Path:
    if given.folder is None:
        raise SystemExit("name a checkout of KernelBench, by --folder or $KERNELBENCH")
    return given.folder if (given.folder / "level1").is_dir() else given.folder / "KernelBench"


def cases(given: Namespace) -> list[Result]:
    paths = sorted(folder_of(given).glob("level[123]/*.py"))
    return [{"level": path.parent.name, "name": path.stem} for path in paths]


def judge(given: Namespace, level: str, name: str) -> Result:
    forbid_weaker_arithmetic()
    torch.compiler.reset()
    torch.cuda.empty_cache()
    path, dtype = folder_of(given) / level / f"{name}.py", getattr(torch, given.dtype)
    problem = runpy.run_path(str(path)) if given.own_sizes else small_problem(path.read_text())
    if problem is None:
        return {"outcome": "not shrunk"}
    with torch.device(given.device if given.own_sizes else "cpu"):
        model = problem["Model"](*problem["get_init_inputs"]()).to(given.device, dtype).eval()
        inputs = [
            as_type(x, dtype, given.device) if torch.is_tensor(x) else x
            for x in problem["get_inputs"]()
        ]
    with torch.no_grad():
        got = (torch.compile(model) if given.compiled else model)(*copy.deepcopy(inputs))
        if given.own_sizes:  # A first trace imports much of PyTorch, and this waits for the GPU.
            x = torch.rand(1024, 1024, device=given.device)
            ulpwise.check_function(torch.exp, [x], x.exp())
        start = time.perf_counter()
        try:
            verdict = ulpwise.check_function(model, inputs, got)
        except ulpwise.BadInput as refusal:
            return {"outcome": "refused", "details": str(refusal)}
        found = {"outcome": verdict.outcome, "details": str(verdict)[:400]}
        if given.own_sizes:
            return found | {"time": time.perf_counter() - start}
        if verdict and got.is_floating_point() and got.any():
            gain = 1.001 if dtype == torch.float32 else 1.02
            if ulpwise.check_function(model, inputs, got * gain).outcome != "fail":
                found["outcome"] = "pass, also with the gain"
    return found


def tables(results: list[Result]) -> Iterator[str]:
    yield outcomes_by(results, "level", "Problems")
    if times := [each["time"] for each in having(results, "time")]:
        row = len(times), statistics.median(times), sum(each < 1 for each in times), max(times)
        yield table(["Verdicts", "Median, s", "Under 1 s", "Longest, s"], [row])
    odd = (each for each in results if each["outcome"] != "pass" or each.get("time", 0) > 5)
    yield listing(odd, "Problem", "outcome", "time", "details")
