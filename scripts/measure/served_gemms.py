"""Runs cuBLASLt's and PyTorch's integer, scaled, grouped and 4-bit GEMMs on served_gemms.yaml.

python scripts/measure/served_gemms.py [GROUP...]

It needs a Hopper GPU. The last studies hold a kernel to less than it needs, so they should fail.
"""

import collections
import dataclasses
import functools
import json
import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

SUITE = Path(__file__).with_suffix(".yaml")
PROMOTED = "promoted-fp8-accumulator"

# A group, a kernel, and the contract that it is held to beside its chip's.
STUDIES = [
    ("int8", "cublaslt", ""),
    ("int8-outputs", "cublaslt", ""),
    ("fp8-lines", "cublaslt", PROMOTED),
    ("fp8-blocks", "cublaslt", PROMOTED),
    ("int8", "int_matmul", ""),
    ("fp8-lines", "scaled_matmul", PROMOTED),
    ("fp8-blocks", "scaled_matmul", PROMOTED),
    ("fp8-long", "fast_scaled_matmul", ""),
    ("m-groups", "grouped_matmul", ""),
    ("k-groups", "grouped_matmul", ""),
    ("int4", "int4_matmul", "dequantised-operands"),
    ("uint4", "int4_matmul", "dequantised-operands"),
    ("experts", "moe", ""),
    ("fp8-long", "fast_scaled_matmul", PROMOTED),
    ("int4", "int4_matmul", ""),
]


def records_of(group, name, contract):
    if name == "cublaslt":
        words = ["run", SUITE, "--only", group, "--kernel", name, "--json"]
        words += ["--contract", contract] if contract else []
        done = subprocess.run([sys.executable, "-m", "ulpwise", *words], capture_output=True)
        if not done.stdout:
            raise RuntimeError(done.stderr.decode())
        return [json.loads(line) for line in done.stdout.splitlines()]

    import ulpwise
    from ulpwise import pytorch

    subject = getattr(pytorch, name.removeprefix("fast_"))
    function = subject.function
    if name.startswith("fast_"):
        function = functools.partial(function, fast_accum=True)
    subject = dataclasses.replace(subject, function=function, contract=contract, name=name)
    return [verdict.record for verdict in ulpwise.run_suite(subject, SUITE, only=group).verdicts]


def account_of(group, name, contract):
    by_outcome = collections.defaultdict(list)
    for record in records_of(group, name, contract):
        by_outcome[record["outcome"]].append(record)
    counts = {outcome: len(records) for outcome, records in by_outcome.items()}
    used = max((float(record["budget_used"]) for record in by_outcome.pop("pass", [])), default=0)
    lines = [f"{name} on {group}, {contract or 'default'}: {counts}; passes use up to {used:.2f}"]
    for outcome, records in by_outcome.items():
        for record in records[:3]:
            case = " ".join(f"{key}={value}" for key, value in record["problem"].items())
            lines.append(f"  {outcome} {record['budget_used']} {record.get('reason', '')}: {case}")
    return "\n".join(lines)


def main(*groups):
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    with ProcessPoolExecutor(4, multiprocessing.get_context("spawn")) as pool:
        chosen = [study for study in STUDIES if not groups or study[0] in groups]
        for done in as_completed([pool.submit(account_of, *study) for study in chosen]):
            print(done.exception() or done.result(), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
