"""Runs suites on the kernels of PyTorch, cuDNN and cuBLASLt, and lists each failure's replay line.

Each kernel is held to the default contract, unless its row names a clause.
"""

import dataclasses
import functools
import json
import subprocess
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import ulpwise
from ulpwise import pytorch

from .planted import PROGRAM
from .tables import Result, groups, table, total

SUITES = Path(__file__).with_name("suites")
SERVED, CONVOLUTIONS = str(SUITES / "served_gemms.yaml"), str(SUITES / "convolutions.yaml")
PROMOTED = "promoted-fp8-accumulator"
FAST = "scaled_matmul with use_fast_accum"


class Row(NamedTuple):
    kernel: str
    suite: str = "standard"
    only: str = ""
    contract: str = ""
    shards: int = 1

    def __str__(self) -> str:
        text = f"{self.kernel} on {self.only or Path(self.suite).stem}"
        return f"{text}, under {self.contract}" if self.contract else text


def both_passes(*names: str) -> list[Row]:
    return [Row(name + suffix) for name in names for suffix in ("", "_backward")]


ROWS = {
    str(row): row
    for row in [
        *both_passes("flash_attention", "efficient_attention", "cudnn_attention", "math_attention"),
        *both_passes("rms_norm", "layer_norm", "glu", "rope", "cross_entropy"),
        Row("softmax"),
        Row("matmul"),
        Row("cublaslt", str(SUITES / "lt_algorithms.yaml"), shards=4),
        Row("cublaslt", SERVED, "int8,int8-outputs"),
        Row("cublaslt", SERVED, "fp8-lines,fp8-blocks", PROMOTED),
        Row("int_matmul", SERVED, "int8"),
        Row("scaled_matmul", SERVED, "fp8-lines,fp8-blocks", PROMOTED),
        Row(FAST, SERVED, "fp8-long"),
        Row("grouped_matmul", SERVED, "m-groups,k-groups"),
        Row("int4_matmul", SERVED, "int4,uint4", "dequantised-operands"),
        Row("moe", SERVED, "experts"),
        Row("tuned_conv", CONVOLUTIONS, shards=4),
        Row("tuned_conv_backward", CONVOLUTIONS, shards=8),
    ]
}


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--part", type=int, default=1, metavar="N", help="run 1/N of each suite")
    parser.set_defaults(case_limit=600)


def cases(given: Namespace) -> Iterator[Result]:
    for name, row in ROWS.items():
        if given.device == "cuda" or not row.kernel.startswith(("cu", "efficient", "tuned")):
            for shard in range(row.shards):
                yield {"row": name, "shard": f"{shard}/{row.shards * given.part}"}


def records_of(row: Row, shard: str) -> list[Result]:
    keywords = {"shard": shard} | ({"only": row.only} if row.only else {})
    if row.kernel == "cublaslt":
        keywords |= {"kernel": row.kernel} | ({"contract": row.contract} if row.contract else {})
        flags = [f"--{name}={value}" for name, value in keywords.items()]
        done = subprocess.run([*PROGRAM, "run", row.suite, "--json", *flags], capture_output=True)
        if not done.stdout:
            raise RuntimeError(done.stderr.decode())
        return [json.loads(line) for line in done.stdout.splitlines()]
    subject = getattr(pytorch, row.kernel.split()[0])
    if row.kernel == FAST:
        function = functools.partial(subject.function, fast_accum=True)
        subject = dataclasses.replace(subject, function=function, name="fast_scaled_matmul")
    results = ulpwise.run_suite(
        subject, row.suite, op=subject.op, contract=row.contract or None, **keywords
    )
    return [verdict.record for verdict in results.verdicts]


def judge(given: Namespace, row: str, shard: str) -> Result:
    records = records_of(ROWS[row], shard)
    counts = Counter(each["outcome"] for each in records)
    used = (float(each["budget_used"]) for each in records if each["outcome"] == "pass")
    failures = [
        (float(each["budget_used"]), each.get("causes", [])[:1], each.get("replay", ""))
        for each in records
        if each["outcome"] in ("fail", "crashed")
    ]
    found = {"used": max(used, default=0.0), "failures": failures, "failed": len(failures)}
    return counts | found | {"outcome": "run", "details": str(dict(counts))}


def tables(results: list[Result]) -> Iterator[str]:
    rows = groups((each for each in results if "used" in each), "row")
    counts = (
        (name, *(total(shards, field) for field in ("pass", "inconclusive", "failed")))
        + (max(each["used"] for each in shards),)
        for name, shards in rows.items()
    )
    yield table(["Kernel", "Passed", "Inconclusive", "Failed", "Largest share in a pass"], counts)
    failures = (
        (name, used, "".join(causes), f"`{replay}`")
        for name, shards in rows.items()
        for each in shards
        for used, causes, replay in each["failures"]
    )
    yield table(["Failed", "Share of budget", "First cause", "Replay"], failures)
