"""A mutation study: small mechanical changes to Liger's and fla-core's Triton kernels.

python scripts/measure/mutants.py OUT.jsonl [--seed N] [--mutants N] [--jobs N] [--only REGEX]

Each mutant is searched in its subject's types, which share the seconds. With --mutants 0, the
unchanged kernels are. It needs a GPU, and the packages liger-kernel and fla-core.
"""

import argparse
import collections
import contextlib
import functools
import importlib
import inspect
import itertools
import json
import linecache
import multiprocessing
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import torch
import triton
import ulpwise
from mutations import Mutation, mutations_of
from torch.utils._pytree import tree_leaves
from triton_kernels import SUBJECTS, Subject
from workers import Finding, findings


class Case(NamedTuple):
    name: str
    kernel: str | None  # None leaves the subject unchanged.
    slot: int
    given: argparse.Namespace

    def __str__(self) -> str:
        return f"{self.kernel} {self.slot}" if self.kernel else self.name

    @property
    def subject(self) -> Subject:
        return SUBJECTS[self.name]

    def example(self, dtype: str) -> dict[str, Any]:
        return self.subject.example(dtype, self.given.device)

    def note(self, **fields: Any) -> None:
        """As soon as it is known, since the process may not last."""
        with self.given.out.open("a") as out:
            out.write(json.dumps({"case": str(self)} | fields) + "\n")


def untuned(kernel: Any) -> Any:
    """Leaves it its first configuration, and gives the function that Triton compiles."""
    while isinstance(kernel.fn, triton.KernelInterface):
        if isinstance(kernel, triton.runtime.Autotuner):
            kernel.configs = kernel.configs[:1]
        kernel = kernel.fn
    return kernel


@contextlib.contextmanager
def replaced(module: Any, name: str, source: str) -> Iterator[Any]:
    original, file = getattr(module, name), f"<{name} {hash(source)}>"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    try:
        exec(compile(source, file, "exec"), vars(module))
        yield untuned(getattr(module, name))
    finally:
        setattr(module, name, original)


def compiled_code(kernel: Any) -> set[str]:
    return {
        each.asm["ptx"] for cache, *_ in kernel.device_caches.values() for each in cache.values()
    }


def outputs_of(function: Any, case: Case, dtype: str) -> list[Any]:
    inputs, backward = case.example(dtype), case.subject.keywords.get("backward")
    reals = [x for x in inputs.values() if torch.is_tensor(x) and x.is_floating_point()]
    leaves = [
        x.requires_grad_() for x in [x for x in reals if x.requires_grad] or reals if backward
    ]
    copies = {name: x.clone() if torch.is_tensor(x) else x for name, x in inputs.items()}
    ys = tree_leaves(function(**copies))
    found = [y.detach().clone() for y in ys]
    if backward:
        found += torch.autograd.grad(ys, leaves, [torch.randn(y.shape).to(y) for y in ys])
    return [x.cpu().double() for x in found]


def beyond_tolerance(case: Case) -> set[tuple[str, int]]:
    """The outputs that the library's own rule rejects, on the example of each type."""
    rejected = set()
    for dtype, allowed in case.subject.tolerances.items():
        both = [outputs_of(f, case, dtype) for f in (case.subject.reference, case.subject.function)]
        for i, (wanted, got) in enumerate(zip(*both, strict=True)):
            if isinstance(allowed, tuple):
                is_close = torch.allclose(got, wanted, atol=allowed[0], rtol=allowed[1])
            else:
                is_close = (got - wanted).norm() < allowed * wanted.norm()
            if not is_close:
                rejected.add((dtype, i))
    return rejected


def searched(case: Case, dtype: str, **keys: Any) -> ulpwise.Results:
    subject = case.subject
    return ulpwise.run_suite(
        subject.function,
        subject.reference,
        kwargs=case.example(dtype),
        free=subject.free,
        save_failures=case.given.out.with_suffix(".failures"),
        **subject.keywords | {"within": subject.within or None} | keys,
    )


def failures(case: Case) -> Iterator[tuple[str, str, ulpwise.Verdict]]:
    """Each with its type, and the stage that found it. The example comes first, being quick."""
    subject = case.subject
    for dtype in subject.tolerances:
        verdict = ulpwise.check_kernel(
            subject.function, subject.reference, kwargs=case.example(dtype), **subject.keywords
        )
        if verdict.outcome == "fail":
            yield dtype, "example", verdict
    # The libraries make nearly every input contiguous. Offsets past 2^31 would take gigabytes.
    strides = "example" if case.kernel else ["example", "padded", "transposed"]
    for dtype in subject.tolerances:
        seconds = case.given.seconds / len(subject.tolerances)
        results = searched(case, dtype, seconds=seconds or None, strides=strides)
        case.note(**{f"summary of {dtype}": results.summary})
        for verdict in results.failures:
            yield dtype, "search" if verdict.record["name"] == "search" else "suite", verdict


def keys_of(verdict: ulpwise.Verdict) -> dict[str, Any]:
    return {
        k: v for k, v in verdict.record["problem"].items() if k not in ("op", "reference", "dtype")
    }


def judge_unchanged(case: Case) -> Finding:
    case.note(beyond_tolerance=sorted(beyond_tolerance(case)))
    found = []
    for dtype, _, verdict in failures(case):
        found.append(f"{dtype}, {keys_of(verdict)}: {verdict}")
        case.note(failures=found)
    return "fail" if found else "pass", f"{len(found)} failures"


@functools.cache
def as_it_was(name: str, kernel: str, device: str) -> tuple[set[tuple[str, int]], set[str]]:
    """What the library's rule rejects in the unchanged kernel, and that kernel's code."""
    case = Case(name, None, 0, argparse.Namespace(device=device))
    module = importlib.import_module(case.subject.module)
    with replaced(module, kernel, inspect.getsource(untuned(getattr(module, kernel)).fn)) as fresh:
        return beyond_tolerance(case), compiled_code(fresh)


def judge_mutant(case: Case, module: Any, mutation: Mutation) -> Finding | None:
    """None if it does not compile, or compiles to the same code, as in a branch not taken."""
    rejected, code = as_it_was(case.name, case.kernel, case.given.device)
    change = f"{mutation.kind}, line {mutation.line}: {mutation.before} -> {mutation.after}"
    line = inspect.getsource(module).splitlines()[mutation.line - 1].strip()
    unchanged = mock.patch.object(module, case.kernel, getattr(module, case.kernel))
    with replaced(module, case.kernel, mutation.source) as mutant:
        # A fault of the GPU here is a finding of the library's test too.
        case.note(kind=mutation.kind, change=change, source=line, by_tolerance=True)
        try:
            by_tolerance = bool(beyond_tolerance(case) - rejected)
        except (triton.CompilationError, RuntimeError) as error:
            if "CUDA" in str(error):
                raise
            return None  # Triton's later passes raise RuntimeError.
        if compiled_code(mutant) == code:
            return None
        case.note(by_tolerance=by_tolerance)
        for dtype, stage, verdict in failures(case):
            keys = {} if stage == "example" else keys_of(verdict)
            case.note(dtype=dtype, stage=stage, keys=keys, causes=verdict.causes)
            case.note(diagnosis=str(verdict)[:1500])
            torch.cuda.synchronize()  # It raises after a fault.
            with unchanged:
                if keys and searched(case, dtype, **keys).failures:
                    continue  # The library's own bug.
            return "found", f"{change}; {str(verdict).splitlines()[0]}"
    return "survived", change


def judge(case: Case) -> Finding:
    # It would be weaker arithmetic than a reference states.
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
    module = importlib.import_module(case.subject.module)
    for kernel in vars(module).values():
        if isinstance(kernel, triton.KernelInterface):
            untuned(kernel)
    try:
        if case.kernel is None:
            return judge_unchanged(case)
        mutations = mutations_of(inspect.getsource(module), case.kernel, case.given.seed)
        for mutation in itertools.islice(mutations, case.slot, None, case.given.mutants):
            if finding := judge_mutant(case, module, mutation):
                return finding
        return "none left", ""
    finally:
        torch.cuda.synchronize()  # It raises after a fault, and the worker is then replaced.


def print_summary(out: Path) -> None:
    records: dict[str, dict[str, Any]] = collections.defaultdict(dict)
    for line in out.read_text().splitlines():
        fields = json.loads(line)
        records[fields["case"]] |= fields
    counts = collections.Counter(
        (each["outcome"], each.get("stage", ""), each.get("by_tolerance", ""))
        for each in records.values()
    )
    print("count", "outcome", "stage", "found by the library's tolerance", sep="\t")
    for key, count in sorted(counts.items(), key=str):
        print(count, *key, sep="\t")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="gets a case's fields as they come, in JSON lines")
    parser.add_argument("--seed", type=int, default=0, help="draws the mutants")
    parser.add_argument("--mutants", type=int, default=18, help="of each kernel")
    parser.add_argument(
        "--seconds", type=float, default=10, help="of search, after the fixed cases"
    )
    parser.add_argument("--only", default="", help="a part of a subject's name")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--device", default="cuda")
    given = parser.parse_args()
    names = [name for name in SUBJECTS if re.search(given.only, name)]
    cases = [
        Case(name, kernel, slot, given)
        for slot in range(given.mutants)
        for name in names
        for kernel in SUBJECTS[name].kernels
    ] or [Case(name, None, 0, given) for name in names]
    given.out.write_text("")
    os.environ["TRITON_DISABLE_LINE_INFO"] = "1"  # Or no two kernels would have the same code.
    # A worker is replaced after each fault, and these take seconds to import.
    multiprocessing.set_forkserver_preload(
        ["torch._dynamo", "triton", "ulpwise._functions.judging"]
    )
    limit = int(120 + 2 * given.seconds)
    for case, (outcome, details) in findings(judge, cases, given.jobs, limit, "forkserver"):
        case.note(outcome=outcome, details=details)
    print_summary(given.out)
