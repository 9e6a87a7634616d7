"""KernelBench's problems, shrunk, against themselves and with a gain that is slightly off.

python scripts/measure/kernelbench.py FOLDER [--dtype bfloat16] [--compiled] [--own-sizes]

FOLDER holds level1, level2 and level3 of a checkout. Its files are run, so it must be trusted.
"""

import argparse
import ast
import collections
import copy
import math
import re
import runpy
import time
from pathlib import Path
from typing import Any, NamedTuple

import torch
import ulpwise
from torch.utils.flop_counter import FlopCounterMode
from workers import Finding, findings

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


class Case(NamedTuple):
    path: Path
    dtype: str
    is_compiled: bool
    oracle: str

    def __str__(self) -> str:
        return f"{self.path.parent.name}/{self.path.stem}"


def judge(case: Case) -> Finding:
    torch.manual_seed(0)
    torch.compiler.reset()
    dtype, device = getattr(torch, case.dtype), "cuda" if torch.cuda.is_available() else "cpu"
    torch.backends.cudnn.allow_tf32 = False
    if (problem := small_problem(case.path.read_text())) is None:
        return "not shrunk", ""
    model = problem["Model"](*problem["get_init_inputs"]()).to(device, dtype).eval()
    inputs = [
        x.to(device, dtype if x.is_floating_point() else x.dtype) if torch.is_tensor(x) else x
        for x in problem["get_inputs"]()
    ]
    with torch.no_grad():
        got = (torch.compile(model) if case.is_compiled else model)(*copy.deepcopy(inputs))
        try:
            verdict = ulpwise.check_function(model, inputs, got, oracle=case.oracle)
        except ulpwise.BadInput as refusal:
            return "refused", str(refusal)
        if not verdict or not got.is_floating_point() or not got.any():
            return verdict.outcome, str(verdict)
        gain = 1.001 if dtype == torch.float32 else 1.02
        with_gain = ulpwise.check_function(model, inputs, got * gain, oracle=case.oracle).outcome
    return "pass" if with_gain == "fail" else "pass, also with the gain", str(verdict)


def time_verdict(case: Case) -> Finding:
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False
    torch.cuda.empty_cache()
    # A process's first trace imports much of PyTorch, and opens the GPU.
    x = torch.rand(1024, 1024, device="cuda")
    ulpwise.check_function(torch.exp, [x], x.exp())
    problem = runpy.run_path(str(case.path))
    with torch.device("cuda"), torch.no_grad():
        model, inputs = (
            problem["Model"](*problem["get_init_inputs"]()).eval(),
            problem["get_inputs"](),
        )
        got = model(*copy.deepcopy(inputs))
    torch.cuda.synchronize()
    start = time.perf_counter()
    try:
        with torch.no_grad():
            verdict = ulpwise.check_function(model, inputs, got, oracle=case.oracle)
    except ulpwise.BadInput as refusal:
        return "refused", str(refusal)
    return verdict.outcome, f"{time.perf_counter() - start:.2f} s: {verdict}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--compiled", action="store_true", help="judge torch.compile's result")
    parser.add_argument("--oracle", default="auto")
    parser.add_argument("--own-sizes", action="store_true", help="time each on a GPU, unshrunk")
    parser.add_argument("--only", default="", help="a part of a problem's level and name")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--seconds", type=int, default=60, help="for one problem")
    given = parser.parse_args()
    paths = sorted(given.folder.glob("level[123]/*.py"), reverse=True)  # The longest start first.
    cases = [Case(path, given.dtype, given.compiled, given.oracle) for path in paths]
    cases = [case for case in cases if re.search(given.only, str(case))]
    found = findings(time_verdict if given.own_sizes else judge, cases, given.jobs, given.seconds)
    print(dict(collections.Counter(outcome for _, (outcome, _) in found).most_common()))
