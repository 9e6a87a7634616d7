"""KernelBench: a module with Model, get_inputs and get_init_inputs, and one with ModelNew."""

import argparse
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from .._core import BadInput
from .._functions.trees import NamedArguments, map_tensors, name_at
from ._problem import Workload, device, module_in


def _idle_weights(model: Any) -> Iterator[tuple[tuple[int, int], Any]]:
    """Those of all zeros or all ones, each with that value and its size."""
    for weight in model.parameters():
        for value in (0, 1):
            if weight.is_floating_point() and (weight == value).all():
                yield (value, weight.numel()), weight


class ModuleProblem:
    def __init__(self, options: argparse.Namespace) -> None:
        if options.workloads or options.workload:
            raise BadInput("only a definition in JSON has workloads")
        self.options, self.dtype = options, getattr(torch, options.dtype or "float32")
        self.module = module_in(options.problem, "judged_problem")
        self.reference = self._built(self.module.Model)
        self.idle = set() if options.keep_weights else set(dict(_idle_weights(self.reference)))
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
        """Ones and zeros hide how they are used. Equal weights stay so, whatever their names."""
        for (value, size), weight in list(_idle_weights(model)):
            if (value, size) in self.idle:
                noise = torch.randn(size, generator=torch.Generator().manual_seed(value)) / 4
                weight.detach().add_(noise.view(weight.shape).to(weight))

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
        yield Workload(self.options.problem.stem, call.values, free, overwrites=scratch)
