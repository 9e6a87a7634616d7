"""One function of a library, changed or not, under ulpwise and under the library's tolerance."""

import contextlib
import functools
import importlib
import inspect
import itertools
import linecache
import os
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
import triton
import ulpwise
from torch.utils._pytree import tree_leaves

from ..tables import Result, first_cause
from ..workers import forbid_weaker_arithmetic
from .mutations import Mutation, mutations_of
from .triton_kernels import SUBJECTS, Subject

Output = tuple[str, int]  # A type, and a place among the results and gradients.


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


def outputs_of(function: Any, inputs: dict[str, Any], backward: bool) -> list[Any]:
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


def beyond_tolerance(subject: Subject, device: str) -> set[Output]:
    """What the library's own rule rejects, on the example of each type."""
    rejected, backward = set(), subject.keywords.get("backward", False)
    for dtype, allowed in subject.tolerances.items():
        functions = subject.reference, subject.function
        both = [outputs_of(f, subject.example(dtype, device), backward) for f in functions]
        for i, (wanted, got) in enumerate(zip(*both, strict=True)):
            if isinstance(allowed, tuple):
                is_close = torch.allclose(got, wanted, atol=allowed[0], rtol=allowed[1])
            else:
                is_close = (got - wanted).norm() < allowed * wanted.norm()
            if not is_close:
                rejected.add((dtype, i))
    return rejected


@functools.cache
def as_it_was(name: str, kernel: str, device: str) -> tuple[set[Output], set[str]]:
    """What the library's rule rejects in the unchanged kernel, and that kernel's code."""
    module = importlib.import_module(SUBJECTS[name].module)
    with replaced(module, kernel, inspect.getsource(untuned(getattr(module, kernel)).fn)) as fresh:
        return beyond_tolerance(SUBJECTS[name], device), compiled_code(fresh)


def keys_of(verdict: ulpwise.Verdict) -> dict[str, Any]:
    keys = verdict.record["problem"].items()
    return {key: value for key, value in keys if key not in ("op", "reference", "dtype")}


class Trial:
    def __init__(self, name: str, given: Namespace) -> None:
        os.environ["TRITON_DISABLE_LINE_INFO"] = "1"  # Or no two kernels would have the same code.
        forbid_weaker_arithmetic()
        self.name, self.given, self.subject = name, given, SUBJECTS[name]
        self.module = importlib.import_module(self.subject.module)
        for kernel in vars(self.module).values():
            if isinstance(kernel, triton.KernelInterface):
                untuned(kernel)

    def example(self, dtype: str) -> ulpwise.Verdict:
        subject, inputs = self.subject, self.subject.example(dtype, self.given.device)
        return ulpwise.check_kernel(
            subject.function, subject.reference, kwargs=inputs, **subject.keywords
        )

    def suite(self, dtype: str, **keys: Any) -> ulpwise.Results:
        subject = self.subject
        with tempfile.TemporaryDirectory() as folder:
            return ulpwise.run_suite(
                subject.function,
                subject.reference,
                kwargs=subject.example(dtype, self.given.device),
                free=subject.free,
                save_failures=self.given.save_failures or folder,
                **subject.keywords | {"within": subject.within or None} | keys,
            )

    def failures(self, strides: list[str]) -> Iterator[tuple[str, str, ulpwise.Verdict]]:
        """Each with its type, and the stage that found it."""
        subject, stop = self.subject, self.given.stop
        for dtype in subject.tolerances:
            if (verdict := self.example(dtype)).outcome == "fail":
                yield dtype, "example", verdict
        seconds = self.given.seconds / len(subject.tolerances) if stop == "search" else 0
        for dtype in subject.tolerances if stop != "example" else ():
            for each in self.suite(dtype, seconds=seconds or None, strides=strides).failures:
                yield dtype, "search" if each.record["name"] == "search" else "fixed cases", each

    def of_unchanged(self) -> Iterator[Result]:
        found = []
        for dtype, _, verdict in self.failures(["example", "padded", "transposed"]):
            found.append(f"{dtype}, {keys_of(verdict)}: {verdict}")
            yield {"details": " ".join(found)}
        yield {"outcome": "fail" if found else "pass"}

    def of_mutant(self, kernel: str, slot: int) -> Iterator[Result]:
        """Draws again while a change does not compile, or compiles to the same code."""
        source = inspect.getsource(self.module)
        rejected, code = as_it_was(self.name, kernel, self.given.device)
        unchanged = mock.patch.object(self.module, kernel, getattr(self.module, kernel))
        mutations = mutations_of(source, kernel, self.given.seed)
        for mutation in itertools.islice(mutations, slot, None, self.given.mutants):
            with replaced(self.module, kernel, mutation.source) as mutant:
                # A fault of the GPU here is a finding of the library's test too.
                yield described(mutation, source) | {"by_tolerance": True}
                try:
                    by_tolerance = bool(
                        beyond_tolerance(self.subject, self.given.device) - rejected
                    )
                except (triton.CompilationError, RuntimeError) as error:  # Later passes raise this.
                    if "CUDA" in str(error):
                        raise
                    continue
                if compiled_code(mutant) != code:
                    yield {"by_tolerance": by_tolerance}
                    yield self.first_finding(unchanged)
                    return
        yield {"outcome": "none left", "change": "", "details": ""}

    def first_finding(self, unchanged: Any) -> Result:
        # The libraries make nearly every input contiguous. Offsets past 2^31 would take gigabytes.
        for dtype, stage, verdict in self.failures(["example"]):
            keys = {} if stage == "example" else keys_of(verdict)
            torch.cuda.synchronize()  # It raises after a fault.
            with unchanged:
                if self.suite(dtype, **keys).failures if keys else not self.example(dtype):
                    continue  # The library's own bug.
            found = {"cause": first_cause(verdict), "account": str(verdict), "keys": keys}
            return found | {"outcome": f"found by the {stage}", "dtype": dtype}
        return {"outcome": "survived"}


def described(mutation: Mutation, source: str) -> Result:
    change = f"{mutation.kind}, line {mutation.line}: `{mutation.before}` -> `{mutation.after}`"
    line = source.splitlines()[mutation.line - 1].strip()
    return {"change": change, "details": change, "source": f"`{line}`"}
