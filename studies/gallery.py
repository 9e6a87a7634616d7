"""Eager, compiled and Liger kernels against the references of tests/python/gallery.

The usual tolerances are applied to the same outputs, against eager PyTorch. Liger needs a GPU.
"""

import sys
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import ulpwise
from ulpwise._functions.expected import Asked
from ulpwise._functions.judging import expect, judged
from ulpwise._functions.launch import launch
from ulpwise._functions.poison import POISONS
from ulpwise._functions.trees import NamedArguments

from .tables import Result, listing, sums_by
from .workers import forbid_weaker_arithmetic

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/python"))
from gallery import GALLERY, liger  # noqa: E402

FAMILIES = {
    "normal": {},
    "repeated": {"inputs": "repeated"},
    "offset": {"offset": 8},
    "outliers": {"inputs": "outliers"},
    "small": {"magnitude": 2**-6},
}
RULES = {
    "rejected by assert_close": {},
    "rejected by atol = rtol = 0.01": {"atol": 0.01, "rtol": 0.01},
}


def inputs_for(entry: Any, dtype: str, family: str, seed: int, device: str) -> NamedArguments:
    """The first input is drawn afresh, and the others stay."""
    call = NamedArguments.of(entry.reference, entry.example(getattr(torch, dtype), device), None)
    given = []

    def takes_note(*inputs: Any) -> None:
        given.append(NamedArguments.of(entry.reference, inputs, None).copied())
        raise ulpwise.Declined("only the inputs are wanted")

    keys = {"inputs": "normal", "magnitude": 1, "offset": 0, "strides": "example", "seed": seed}
    keys |= FAMILIES[family] | {"fixed": list(call.tensors)[1:], "expect": "declined"}
    ulpwise.run_suite(takes_note, entry.reference, *call.values.values(), **keys)
    return given[0]


def rejects(got: dict[str, Any], wanted: dict[str, Any], **tolerances: float) -> bool:
    """As users apply these rules: against the eager reference, in its own types."""
    try:
        for name, y in got.items():
            pair = [
                t.float() if t.element_size() == 1 else t for t in (y, wanted[name].to(y.dtype))
            ]
            torch.testing.assert_close(*pair, equal_nan=True, **tolerances)
    except AssertionError:
        return True
    return False


def add_options(parser: ArgumentParser) -> None:
    parser.set_defaults(case_limit=300)


def cases(given: Namespace) -> Iterator[Result]:
    """Compiling is slow, so that is done in one type."""
    types = "bfloat16", "float16", "float32"
    for kind, names, dtypes in (
        ("eager", GALLERY, types),
        ("liger", liger.kernels() if given.device == "cuda" else [], types),
        ("compiled", GALLERY, types[:1]),
    ):
        yield from ({"kind": kind, "name": n, "dtype": dtype} for n in names for dtype in dtypes)


def judge(given: Namespace, kind: str, name: str, dtype: str) -> Result:
    forbid_weaker_arithmetic()
    torch.compiler.reset()
    entry, counts, accounts = GALLERY[name], Counter[str](), []
    kernel = liger.kernels()[name] if kind == "liger" else entry.reference
    kernel = torch.compile(kernel, dynamic=False) if kind == "compiled" else kernel
    for family in FAMILIES:
        call = inputs_for(entry, dtype, family, given.seed, given.device)
        expected = expect(entry.reference, call, Asked(entry.backward, seed=given.seed))
        seen, eager = (launch(f, expected, POISONS[0]) for f in (kernel, entry.reference))
        seen.faults.clear()  # Only values count here: Liger reuses its inputs.
        verdict = judged(expected, [seen], {}, {"kernel": kind})
        got, wanted = seen.outputs(expected), eager.outputs(expected)
        counts.update([verdict.outcome, *(r for r in RULES if rejects(got, wanted, **RULES[r]))])
        if verdict.outcome == "fail":
            accounts.append(f"{family}: {verdict.budget_used:.3g} of budget, {verdict.causes[:1]}")
    return counts | {"outcome": "failed" if accounts else "run", "details": "; ".join(accounts)}


def tables(results: list[Result]) -> Iterator[str]:
    yield sums_by(results, "kind", "Kernels", ["pass", "inconclusive", "fail", *RULES])
    yield listing((each for each in results if each["outcome"] == "failed"), "Failed", "details")
