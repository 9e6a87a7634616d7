"""Runs a solution at the problem's own sizes, and then searches at smaller ones."""

import argparse
import contextlib
import dataclasses
import itertools
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from .._core import BadInput
from .._functions import check_kernel
from .._functions.trees import Call, map_tensors, tensors_in
from .._kernels.kernel import Declined
from .._suites import run_suite
from .._verdicts.checks import Verdict, amended
from .._verdicts.results import unjudged
from ._command import options_in
from ._definitions import DefinedProblem
from ._kernelbench import ModuleProblem
from ._problem import Function, Problem, Workload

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


class Trial:
    def __init__(self, report: Path, options: argparse.Namespace) -> None:
        self.report, self.options = report, options
        self.own_shapes: list[Any] = []
        self.problem: Problem = (
            ModuleProblem(options)
            if options.problem.suffix == ".py"
            else DefinedProblem(options, report.parent)
        )
        if not options.solution.is_file():
            raise BadInput(f"there is no file {options.solution}")

    @contextlib.contextmanager
    def _in_solution(self) -> Iterator[None]:
        tell(self.report, in_solution=True)
        try:
            yield
            # Not the whole device: work that is left on another stream is a fault.
            if torch.cuda.is_initialized():
                torch.cuda.current_stream().synchronize()
        except (Exception, SystemExit) as error:
            raise Crash(_in_a_line(error)) from error
        finally:
            tell(self.report, in_solution=False)

    def kernel(self, *inputs: Any) -> Any:
        try:
            with self._in_solution():
                result = self.solution(*inputs)
        except Crash as crash:
            if _shapes_of(inputs) == self.own_shapes:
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

    def _judged(self, workload: Workload, name: str) -> Verdict:
        inputs, keywords = workload.inputs.values(), self._keywords(workload)
        self.own_shapes = _shapes_of(list(inputs))
        verdict = check_kernel(self.kernel, self.problem.reference, *inputs, **keywords)
        return amended(verdict, name=name)

    def _with_other_values(self, workload: Workload) -> Workload:
        """They show a result that is replayed, or that holds for one sign, at this size alone."""
        call = Call(workload.inputs, len(workload.inputs))
        names = [n for n, x in call.tensors.items() if x.is_floating_point() and x.itemsize > 1]
        names = [name for name in names if name not in workload.fixed]

        def redrawn(name: str, x: Any, flips_signs: bool) -> Any:
            if name not in names:
                return x
            factors = torch.empty_like(x).uniform_(-1 if flips_signs and name == names[0] else 0, 1)
            return factors.add_(factors.sign(), alpha=0.5).mul_(x)

        other = call.mapped(lambda name, x: redrawn(name, x, True))
        if any(y.isnan().any() for y in tensors_in(other.copied().to(self.problem.reference))):
            other = call.mapped(lambda name, x: redrawn(name, x, False))
        return dataclasses.replace(workload, inputs=other.values)

    def _runs(self, function: Function, call: Call) -> bool:
        try:
            call.copied().to(function)
        except Crash:
            raise
        except Exception:
            return False
        return True

    def _small(self, workload: Workload) -> Workload:
        """With its free sizes halved, as far as the reference and the solution allow."""
        call = Call(workload.inputs, len(workload.inputs))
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

    def verdict(self) -> Verdict:
        with self._in_solution():
            self.solution = self.problem.solution()
        verdicts = []
        for workload in self.problem.workloads():
            verdicts.append(self._judged(workload, workload.name))
            if verdicts[-1].outcome != "fail" and len(verdicts) == 1:
                other = self._with_other_values(workload)
                verdicts.append(self._judged(other, f"{workload.name}, with other values"))
                if verdicts[-1].outcome == "inconclusive":  # They are not the problem's own.
                    verdicts.pop()
            if verdicts[-1].outcome == "fail":
                return verdicts[-1]
        small = self._small(workload)
        results = run_suite(
            self.kernel,
            self.problem.reference,
            *small.inputs.values(),
            free=small.free,
            fixed=small.fixed,
            strides="example",  # No harness gives any other.
            expect="anything",
            seed=self.options.seed,
            seconds=self.options.seconds or None,
            finite=self.options.finite or None,
            **self._keywords(small),
        )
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
