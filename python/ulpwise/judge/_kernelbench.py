"""KernelBench: a module with Model, get_inputs and get_init_inputs, and one with ModelNew."""

import argparse
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_leaves

from .._core import BadInput
from .._functions.trees import NamedArguments, map_tensors, name_at
from ._problem import Workload, device, module_in


class _Constant(NamedTuple):
    value: float
    size: int
    is_buffer: bool


def _constants(tensors: Iterable[Any]) -> Iterator[tuple[_Constant, Any]]:
    """Those filled with one number of a few digits, which a random draw is not."""
    for x in tensors:
        if x.is_floating_point() and x.numel():
            value = float(f"{x.flatten()[0].item():.3g}")
            if math.isfinite(value) and (x == value).all():
                yield _Constant(value, x.numel(), not isinstance(x, torch.nn.Parameter)), x


def _weights_and_statistics(model: Any) -> list[Any]:
    """Other buffers may be constants of the model, and a norm in training reads no statistics."""
    buffers = (x for m in model.modules() if not m.training for x in m.named_buffers(recurse=False))
    return [*model.parameters(), *(x for name, x in buffers if name.startswith("running_"))]


class ModuleProblem:
    def __init__(self, options: argparse.Namespace) -> None:
        if options.workloads or options.workload:
            raise BadInput("only a definition in JSON has workloads")
        self.options, self.dtype = options, getattr(torch, options.dtype or "float32")
        self.module = module_in(options.problem, "judged_problem")
        self.reference = self._built(self.module.Model)
        weights = [] if options.keep_weights else _weights_and_statistics(self.reference)
        self.idle = set(dict(_constants(weights)))
        self._disturb(self.reference)

    def _placed(self, tree: Any) -> Any:
        return map_tensors(
            lambda x: x.to(device(), self.dtype if x.is_floating_point() else None), tree
        )

    def _built(self, model_class: Any) -> Any:
        """Two models have the same weights because they are built under one seed."""
        torch.manual_seed(self.options.seed)
        self.arguments = self._placed(self.module.get_init_inputs())
        torch.manual_seed(self.options.seed)
        model = model_class(*self.arguments).to(device(), self.dtype)
        return model.eval() if self.options.eval else model

    def _disturb(self, model: Any) -> None:
        """Constants hide how they are used. Equal weights stay so, whatever their names."""
        for constant, weight in list(_constants([*model.parameters(), *model.buffers()])):
            if constant in self.idle:
                seed = (constant.value != 0) + 2 * constant.is_buffer
                noise = (
                    torch.randn(constant.size, generator=torch.Generator().manual_seed(seed)) / 4
                )
                if constant.is_buffer:
                    noise.clamp_(min=-0.75)  # A variance stays positive.
                weight.detach().add_(noise.view(weight.shape).to(weight), alpha=constant.value or 1)

    def solution(self) -> Any:
        model = self._built(module_in(self.options.solution, "judged_solution").ModelNew)
        self._disturb(model)
        return model

    def workloads(self) -> Iterator[Workload]:
        torch.manual_seed(self.options.seed)
        call = NamedArguments.of(self.reference, self._placed(self.module.get_inputs()), None)
        state = self.reference.state_dict(keep_vars=True)
        # Axes of one length vary together, unless the model was built for that length.
        taken = {1, *(n for x in state.values() for n in x.shape)}
        taken |= {n for n in tree_leaves(self.arguments) if isinstance(n, int)}
        free = {
            name: " ".join("_" if n in taken else f"n{n}" for n in x.shape)
            for name, x in call.tensors.items()
        }
        # The benchmark looks at no running statistics.
        buffers = [name for name, _ in self.reference.named_buffers() if name in state]
        scratch = [name_at(tuple(name.split("."))) for name in buffers]
        name = self.options.problem.stem
        yield Workload(name, call.values, free, overwrites=scratch, has_any_signs=True)
