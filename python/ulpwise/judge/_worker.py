"""Runs a solution at the problem's own sizes, and then searches at smaller ones."""

import argparse
import contextlib
import dataclasses
import itertools
import json
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from traceback import walk_tb
from typing import Any

import torch

from .._core import BadInput
from .._functions import check_kernel
from .._functions.self_check import is_beyond_reference
from .._functions.trees import NamedArguments, map_tensors, tensors_in
from .._kernels.kernel import Declined
from .._suites import run_suite
from .._verdicts.checks import Verdict, amended
from .._verdicts.results import Results, unjudged
from ._command import options_in
from ._definitions import DefinedProblem
from ._kernelbench import ModuleProblem
from ._problem import Function, Problem, Workload
from ._values import structures_in, with_other_values

_ELEMENTS_TO_SEARCH = 2**16
_SHORTEST = 8  # A size is not halved below this.


class Crash(Exception):
    """The solution raised."""


def _shapes_of(inputs: Any) -> list[Any]:
    return [x.shape for x in tensors_in(inputs)]


def _memory_of(x: Any) -> int | None:
    is_plain = type(x) is torch.Tensor and x.layout == torch.strided
    return x.untyped_storage().data_ptr() if is_plain else None


def _in_a_line(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:2000]


def _advice_on(error: BaseException) -> str:
    modules = (frame.f_globals.get("__name__") for frame, _ in walk_tb(error.__traceback__))
    is_triton = any(str(module).startswith("triton.") for module in modules)
    if is_triton and not torch.cuda.is_available() and os.environ.get("TRITON_INTERPRET") != "1":
        return " (there is no GPU, so Triton needs TRITON_INTERPRET=1 in the environment)"
    return ""


class Trial:
    def __init__(self, report: Path, options: argparse.Namespace) -> None:
        self.report, self.options = report, options
        self.own_shapes: list[list[Any]] = []  # At these, the solution may refuse nothing.
        self.crash: Crash | None = None
        self.problem: Problem = (
            ModuleProblem(options)
            if options.problem.suffix == ".py"
            else DefinedProblem(options, report.parent)
        )
        if not options.solution.is_file():
            raise BadInput(f"there is no file {options.solution}")

    @contextlib.contextmanager
    def _in_solution(self) -> Iterator[None]:
        tell(self.report, in_solution_since=time.monotonic())
        try:
            yield
            # Not the whole device: work that is left on another stream is a fault.
            if torch.cuda.is_initialized():
                torch.cuda.current_stream().synchronize()
        except (Exception, SystemExit) as error:
            raise Crash(_in_a_line(error) + _advice_on(error)) from error
        finally:
            tell(self.report, in_solution_since=None)

    def kernel(self, *inputs: Any) -> Any:
        try:
            with self._in_solution():
                result = self.solution(*inputs)
        except Crash as crash:
            if _shapes_of(inputs) in self.own_shapes:
                self.crash = self.crash or crash
                raise
            if torch.cuda.is_initialized():
                torch.cuda.synchronize()  # It raises after a fault of the GPU.
            raise Declined(str(crash)) from crash  # To refuse another size is honest.
        # Returned as it is, an input that was written to would count as an output.
        given = {_memory_of(x) for x in tensors_in(inputs)} - {None}
        return map_tensors(lambda y: y.clone() if _memory_of(y) in given else y, result)

    def _keywords(self, workload: Workload) -> dict[str, Any]:
        return {
            "contract": self.options.contract,
            "overwrites": workload.overwrites,
            "save_failures": self.options.save_failures or False,
        }

    def _judged(self, workload: Workload) -> Verdict:
        inputs, keywords = workload.inputs.values(), self._keywords(workload)
        self.own_shapes.append(_shapes_of(list(inputs)))
        verdict = check_kernel(self.kernel, self.problem.reference, *inputs, **keywords)
        return amended(verdict, name=workload.name)

    def _at_own_sizes(self, workload: Workload) -> Iterator[Verdict]:
        yield self._judged(workload)
        for other in with_other_values(workload, self.problem.reference):
            verdict = self._judged(other)
            # These values are not the problem's own, so they need not be fit to judge by.
            if verdict.outcome != "inconclusive" and not is_beyond_reference(verdict):
                yield verdict

    def _runs(self, function: Function, call: NamedArguments) -> bool:
        try:
            call.copied().to(function)
        except Crash:
            raise
        except Exception:
            return False
        return True

    def _small(self, workload: Workload) -> Workload:
        """With its free sizes halved, as far as the reference and the solution allow."""
        call = NamedArguments(workload.inputs, len(workload.inputs))
        has_indices = any(not x.is_floating_point() for x in call.tensors.values())
        unchanged = dataclasses.replace(workload, free={})
        if self.options.keep_sizes or has_indices:  # These would point past a shorter axis.
            return unchanged
        dims = {name: sizes.split() for name, sizes in workload.free.items()}
        pairs = (zip(dims[name], x.shape, strict=True) for name, x in call.tensors.items())
        sizes = {size: n for size, n in itertools.chain(*pairs) if size != "_"}

        def cut(name: str, x: Any) -> Any:
            return x[tuple(slice(sizes.get(size)) for size in dims[name])]

        shrinking = {size for size, n in sizes.items() if n >= 2 * _SHORTEST}
        while shrinking and sum(x.numel() for x in call.tensors.values()) > _ELEMENTS_TO_SEARCH:
            size = max(sorted(shrinking), key=sizes.__getitem__)
            before, sizes[size] = sizes[size], sizes[size] // 2
            if self._runs(self.problem.reference, smaller := call.mapped(cut)):
                call = smaller
            else:
                sizes[size] = before
            if sizes[size] == before or sizes[size] < 2 * _SHORTEST:
                shrinking.remove(size)
        call = call.mapped(lambda _, x: x.clone(memory_format=torch.contiguous_format))
        return (
            dataclasses.replace(workload, inputs=call.values)
            if self._runs(self.kernel, call)
            else unchanged
        )

    def _searched(self, workload: Workload) -> Results:
        small = self._small(workload)
        self.own_shapes.append(_shapes_of(small.inputs))
        structures = structures_in(NamedArguments(small.inputs, len(small.inputs)))

        def kernel(*inputs: Any) -> Any:
            given = NamedArguments(
                dict(zip(small.inputs, inputs, strict=True)), len(inputs)
            ).tensors
            for name, each in structures.items():
                if not all(torch.equal(impose(given[name]), given[name]) for impose in each):
                    raise Declined(f"'{name}' has lost its structure at this size")
            return self.kernel(*inputs)

        return run_suite(
            kernel,
            self.problem.reference,
            *small.inputs.values(),
            free=small.free,
            fixed=sorted({*small.fixed, *structures}),
            # No harness gives any others.
            **dict.fromkeys(("strides", "dtype", "shapes", "arguments"), "example"),
            expect="anything",
            seed=self.options.seed,
            seconds=self.options.seconds or None,
            finite=self.options.finite or None,
            **self._keywords(small),
        )

    def verdict(self) -> Verdict:
        with self._in_solution():
            self.solution = self.problem.solution()
        verdicts = []
        for workload in self.problem.workloads():
            for verdict in self._at_own_sizes(workload):
                if verdict.outcome == "fail":
                    return verdict
                verdicts.append(verdict)
        results = self._searched(workload)
        if self.crash and not results.failures:  # A search takes what is raised for a refusal.
            raise self.crash
        worst = max(verdicts, key=lambda each: (not each, each.budget_used))
        verdict = [*results.failures, worst][0]
        return amended(verdict, notes=[*verdict.record["notes"], *results.summary.splitlines()])


def tell(report: Path, **fields: Any) -> None:
    with report.open("a") as file:
        file.write(json.dumps(fields) + "\n")


def main(report: Path, options: argparse.Namespace) -> None:
    # What a solution leaves to PyTorch is to be as precise as its types say.
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
    torch.set_grad_enabled(False)
    try:
        tell(report, record=Trial(report, options).verdict().record)
    except Crash as crash:
        tell(report, record=unjudged("crashed", str(crash)).record)
    except BadInput as error:
        tell(report, bad_input=str(error))
    except Exception as error:
        tell(report, bad_input=f"{options.problem} and {options.solution}: {_in_a_line(error)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), options_in(sys.argv[2:]))
