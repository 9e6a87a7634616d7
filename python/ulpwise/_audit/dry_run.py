"""A plain run of a reference, to learn what it does before it is traced."""

from typing import Any

import torch

from .._core import BadInput
from .._functions.gradients import Graph, writable
from .._functions.trees import Function, NamedArguments, leaves_of, output_names, tensors_in
from .arithmetic import Use, use_of
from .gradients import custom_functions, nodes_behind
from .unseen import OperatorObserver

RESULT = "result "  # What the keys of a result's parts begin with, and the key of a lone one.


class DryRun(OperatorObserver):
    """Raises BadInput if a part of the reference would be hidden from the tracer."""

    def __init__(self, reference: Function, call: NamedArguments) -> None:
        super().__init__()
        self.operators: set[Use] = set()
        self._backward_pass = torch._C._current_graph_task_id()
        with torch.enable_grad():
            leaves = call.copied()
            given, start = writable(leaves), torch.autograd._get_sequence_nr()
            nodes = {name: x.grad_fn for name, x in given.tensors.items()}
            with self:
                result = given.to(reference)
                self.reads(result)
            parts = leaves_of(result)
            outputs = {(name, *path): parts[path] for path, name in output_names(parts).items()}
            outputs |= {(n, n): x for n, x in given.tensors.items() if x.grad_fn is not nodes[n]}
        graph = Graph({name: y for (name, *_), y in outputs.items()}, start)
        # By key, the name of each output that has a gradient. One tensor has one name.
        firsts = {id(y): name for name, y in reversed(graph.outputs.items())}
        self.names = {
            keys[0] if keys else RESULT: firsts[id(y)]
            for (_, *keys), y in outputs.items()
            if y.requires_grad
        }
        self.kinds = {name: (y.shape, y.dtype, y.device) for name, y in graph.outputs.items()}
        self.trained = {name for name, x in leaves.tensors.items() if id(x) in graph.leaves}
        behind = nodes_behind(graph.outputs.values(), start, lambda _: False)
        self.custom_functions = custom_functions(behind)

    def cannot_see(self, work: str, reason: str) -> None:
        raise BadInput(f"its reference cannot be traced through {work}: {reason}")

    def __torch_dispatch__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not hasattr(func, "overloadpacket"):
            self.cannot_see(func.name(), "it runs other functions inside itself")
        if torch._C._current_graph_task_id() != self._backward_pass:
            raise BadInput("it runs a backward pass inside itself")
        self.operators |= use_of(func.overloadpacket.__name__, tensors_in(args))
        result = func(*args, **kwargs or {})
        self.follows(func, args, kwargs or {}, result)
        return result
