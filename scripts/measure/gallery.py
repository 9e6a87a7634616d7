"""Judges the gallery's sound and faulty kernels, beside assert_close and atol = rtol = 0.01.

python scripts/measure/gallery.py [--kinds eager fused compiled liger faults] [--jobs N] [NAME...]

It uses the GPU if there is one. Liger's kernels need one, and the package liger-kernel.
"""

import argparse
import collections
import concurrent.futures
import json
import multiprocessing
import sys
from pathlib import Path

import torch
import ulpwise
from ulpwise._functions.expected import Asked
from ulpwise._functions.judging import expect, judged
from ulpwise._functions.launch import launch
from ulpwise._functions.poison import POISONS
from ulpwise._functions.trees import NamedArguments

sys.path.insert(0, str(Path(__file__).parents[2] / "tests/python"))
from gallery import GALLERY, fused, liger  # noqa: E402

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
FAMILIES = {
    "normal": {},
    "repeated": {"inputs": "repeated"},
    "offset": {"offset": 8},
    "outliers": {"inputs": "outliers"},
    "small": {"magnitude": 2**-6},
}


def inputs_for(entry, dtype, family, seed, device=DEVICE):
    """The first input is drawn afresh, and the others stay."""
    call = NamedArguments.of(entry.reference, entry.example(getattr(torch, dtype), device), None)
    given = []

    def takes_note(*inputs):
        given.append(NamedArguments.of(entry.reference, inputs, None).copied())
        raise ulpwise.Declined("only the inputs are wanted")

    keys = {"inputs": "normal", "magnitude": 1, "offset": 0, "strides": "example", "seed": seed}
    keys |= FAMILIES[family] | {"fixed": list(call.tensors)[1:], "expect": "declined"}
    ulpwise.run_suite(takes_note, entry.reference, *call.values.values(), **keys)
    return given[0]


def kernels_of(name, kinds):
    entry = GALLERY[name]
    found = {"eager": entry.reference, "fused": fused(entry.reference)}
    if "compiled" in kinds:
        found["compiled"] = torch.compile(entry.reference, dynamic=False)
    if "liger" in kinds and name in liger.kernels():
        found["liger"] = liger.kernels()[name]
    found = {kind: kernel for kind, kernel in found.items() if kind in kinds}
    return found | (
        {f"fault {n}": k for n, k in entry.faults().items()} if "faults" in kinds else {}
    )


def rejects(got, wanted, **tolerances):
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


def runs_of(name, dtype, options):
    # Both would be weaker arithmetic than the reference states.
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
    torch.compiler.reset()
    entry, runs = GALLERY[name], []
    for kind, kernel in kernels_of(name, options.kinds).items():
        seeds = options.seeds[:1] if kind.startswith("fault") else options.seeds
        for family, seed in ((family, seed) for family in options.families for seed in seeds):
            run = {"name": name, "dtype": dtype, "kind": kind, "family": family, "seed": seed}
            runs.append(run)
            try:
                call = inputs_for(entry, dtype, family, seed)
                expected = expect(entry.reference, call, Asked(entry.backward, seed=seed))
                seen, eager = (launch(f, expected, POISONS[0]) for f in (kernel, entry.reference))
                seen.faults.clear()  # Only values count here: Liger reuses its inputs.
                verdict = judged(expected, [seen], {}, {"kernel": kind})
                got, wanted = seen.outputs(expected), eager.outputs(expected)
            except Exception as error:
                run |= {"outcome": "error", "account": repr(error)[:400]}
                continue
            run |= {"outcome": verdict.outcome, "used": verdict.budget_used}
            run["assert_close"] = rejects(got, wanted)
            run["0.01"] = rejects(got, wanted, atol=0.01, rtol=0.01)
            if not verdict and not kind.startswith("fault"):
                run |= {"account": str(verdict), "got": {n: y.cpu() for n, y in got.items()}}
    return runs


def print_summary(runs):
    groups = collections.defaultdict(list)
    for run in runs:
        groups[run["kind"].split()[0]].append(run)
    for kind, group in groups.items():
        counts = dict(collections.Counter(run["outcome"] for run in group))
        rules = {rule: sum(run.get(rule, 0) for run in group) for rule in ("assert_close", "0.01")}
        print(f"{kind}: {len(group)} runs, {counts}; rejected by {rules}")
    faults = collections.defaultdict(list)
    for run in groups.get("fault", []):
        faults[run["name"], run["kind"]].append(run | {"ulpwise": run["outcome"] == "fail"})
    for rule in ("ulpwise", "assert_close", "0.01") if faults else ():
        missed = [
            " ".join(key) for key, each in faults.items() if not any(r.get(rule) for r in each)
        ]
        print(f"{rule} catches {len(faults) - len(missed)} of {len(faults)} faults")
        if rule == "ulpwise":
            print("  missed:", ", ".join(missed) or "none")
    odd = collections.defaultdict(list)
    for run in runs:
        if "account" in run:
            odd[run["outcome"], run["name"], run["kind"]].append(run)
    for key, group in sorted(odd.items()):
        cases = (f"{r['dtype']}/{r['family']}/{r['seed']}:{r.get('used', 0):.3g}" for r in group)
        print(*key, len(group), *list(cases)[:6])


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*", default=list(GALLERY))
    parser.add_argument("--kinds", nargs="+", default=["eager", "fused", "faults"])
    parser.add_argument("--types", nargs="+", default=["bfloat16", "float16", "float32"])
    parser.add_argument("--families", nargs="+", default=list(FAMILIES))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--out", type=Path, help="for the runs, and the outputs that did not pass")
    options = parser.parse_args()
    tasks = [(name, dtype, options) for name in options.names for dtype in options.types]
    runs = []
    context = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(options.jobs, context) as pool:
        for done in concurrent.futures.as_completed([pool.submit(saved, *task) for task in tasks]):
            runs += done.result()
    print_summary(runs)


def saved(name, dtype, options):
    runs = runs_of(name, dtype, options)
    outputs = [run | {"got": run.pop("got")} for run in runs if "got" in run]
    if options.out:
        options.out.mkdir(parents=True, exist_ok=True)
        (options.out / f"{name}-{dtype}.json").write_text(json.dumps(runs))
        if outputs:
            torch.save(outputs, options.out / f"{name}-{dtype}.pt")
    return runs


if __name__ == "__main__":
    main()
