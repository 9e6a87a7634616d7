"""KernelBench's problems, shrunk, against themselves and with a gain that is slightly off.

python scripts/measure/kernelbench.py FOLDER [--dtype bfloat16] [--jobs N]

FOLDER holds level1, level2 and level3 of a checkout. Its files are run, so it must be trusted.
"""

import argparse
import ast
import collections
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

MOST_ELEMENTS, MOST_MULTIPLICATIONS, MOST_SECONDS = 2**21, 2e8, 60


class Shrinker(ast.NodeTransformer):
    """Halves each size until it is under a limit, which keeps most of what divides it."""

    def __init__(self, limit: int) -> None:
        self.limit = limit

    def visit_Constant(self, node: ast.Constant) -> ast.Constant:
        while type(node.value) is int and node.value > self.limit:
            node.value //= 2
        return node


def shrunk(source: str, limit: int) -> dict[str, Any]:
    tree = ast.parse(source)
    for line in tree.body:
        if isinstance(line, ast.Assign):
            Shrinker(4 if "batch" in ast.unparse(line.targets[0]) else limit).visit(line)
    scope: dict[str, Any] = {}
    exec(compile(tree, "problem.py", "exec"), scope)
    return scope


def small_problem(source: str) -> dict[str, Any] | None:
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    for limit in (128, 64, 32, 16):
        try:
            with torch.device("meta"), FlopCounterMode(display=False) as counter:
                problem = shrunk(source, limit)
                model, inputs = (
                    problem["Model"](*problem["get_init_inputs"]()),
                    problem["get_inputs"](),
                )
                tensors = [x for x in (*inputs, model(*inputs)) if torch.is_tensor(x)]
        except Exception:  # These sizes do not fit one another.
            continue
        is_small = sum(x.numel() for x in tensors) <= MOST_ELEMENTS
        if is_small and counter.get_total_flops() <= 2 * MOST_MULTIPLICATIONS:
            return shrunk(source, limit)
    return None


def judge(path: Path, dtype_name: str) -> str:
    import torch
    import ulpwise

    torch.manual_seed(0)
    dtype, device = getattr(torch, dtype_name), "cuda" if torch.cuda.is_available() else "cpu"
    torch.backends.cudnn.allow_tf32 = False
    if (problem := small_problem(path.read_text())) is None:
        return "not shrunk"
    model = problem["Model"](*problem["get_init_inputs"]()).to(device, dtype).eval()
    inputs = [
        x.to(device, dtype if x.is_floating_point() else x.dtype) if torch.is_tensor(x) else x
        for x in problem["get_inputs"]()
    ]
    with torch.no_grad():
        got = model(*inputs)
        try:
            verdict = ulpwise.check_function(model, inputs, got)
        except ulpwise.BadInput as refusal:
            return f"refused\t{refusal}"
        if not verdict or not got.is_floating_point() or not got.any():
            return f"{verdict.outcome}\t{' '.join(str(verdict).split())[:400]}"
        gain = 1.001 if dtype == torch.float32 else 1.02
        is_missed = bool(ulpwise.check_function(model, inputs, got * gain))
    return f"pass{', also with the gain' * is_missed}\t{verdict.budget_used:.2f}"


def in_own_process(path: Path, dtype: str) -> str:
    words = [sys.executable, __file__, str(path), "--dtype", dtype]
    try:
        done = subprocess.run(words, capture_output=True, text=True, timeout=MOST_SECONDS)
        line = done.stdout.strip() or f"crashed\t{done.returncode} {done.stderr[-300:]!r}"
    except subprocess.TimeoutExpired:
        line = "too slow"
    print(f"{path.parent.name}/{path.stem}\t{line}", flush=True)
    return line.partition("\t")[0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--jobs", type=int, default=1)
    given = parser.parse_args()
    if given.folder.is_file():
        print(judge(given.folder, given.dtype))
        sys.exit()
    with ThreadPoolExecutor(given.jobs) as pool:
        paths = sorted(given.folder.glob("level[123]/*.py"))
        print(collections.Counter(pool.map(lambda path: in_own_process(path, given.dtype), paths)))
