"""The backward kernel that a differentiable forward one implies."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from .. import _core
from .kernel import Declined, Kernel
from .origin import function_name

Forward = Callable[[dict[str, Any]], Any]


def _by_torch(forward: Forward, trained: dict[str, Any], incoming: Any) -> list[Any]:
    import torch

    leaves = {name: tensor.detach().requires_grad_() for name, tensor in trained.items()}
    with torch.enable_grad():
        result = forward(leaves)
    if not result.requires_grad:
        raise Declined("its output has no gradient")
    if result.dtype != incoming.dtype:
        raise Declined("its output and the incoming gradient differ in type")
    return list(torch.autograd.grad(result, list(leaves.values()), incoming, allow_unused=True))


def _by_jax(forward: Forward, trained: dict[str, Any], incoming: Any) -> list[Any]:
    (gradients,) = __import__("jax").vjp(forward, trained)[1](incoming)
    return [gradients[name] for name in trained]


def backward_of(subject: Kernel) -> Kernel:
    """It runs the forward kernel and then the framework's own differentiation."""
    if subject.framework == "numpy":
        raise _core.BadInput("NumPy has no gradients; write a kernel for the backward operation")
    op = f"{subject.op}-backward"
    (forward_tensors, _), (tensors, _) = _core.names_of(subject.op), _core.names_of(op)
    gradient_names = _core.optional_outputs_of(op)
    (incoming,) = (name for name in tensors if name not in (*forward_tensors, *gradient_names))
    result_name = incoming[1:]
    saved = {result_name, *_core.optional_outputs_of(subject.op)}
    own = inspect.signature(subject.function).parameters
    # What only the forward operation has, such as a block table, is unset in every case.
    absent = [name for name in own if name in forward_tensors and name not in tensors]

    def backward(**arguments: Any) -> dict[str, Any]:
        if saved & arguments.keys():
            raise Declined("it runs its own forward pass")
        wanted, gradient = arguments.pop("outputs"), arguments.pop(incoming)
        arguments |= {name: None for name in absent if own[name].default is own[name].empty}
        if "outputs" in own:
            arguments["outputs"] = [result_name]

        def forward(trained: dict[str, Any]) -> Any:
            result = subject.function(**arguments | trained)
            return result[result_name] if isinstance(result, Mapping) else result

        differentiate = _by_torch if subject.framework == "torch" else _by_jax
        found = differentiate(forward, {name[1:]: arguments[name[1:]] for name in wanted}, gradient)
        for name, value in zip(wanted, found, strict=True):
            if value is None:
                raise Declined(f"it gives no '{name}'")
        return dict(zip(wanted, found, strict=True))

    named = inspect.Parameter.KEYWORD_ONLY
    parameters = [inspect.Parameter(name, named) for name in (incoming, "outputs")] + [
        each if each.kind is each.VAR_KEYWORD else each.replace(kind=named)
        for name, each in own.items()
        if name not in (*absent, "outputs") and each.kind is not each.VAR_POSITIONAL
    ]
    vars(backward)["__signature__"] = inspect.Signature(parameters)
    backward.__name__ = f"{function_name(subject)}_backward"
    backward.__module__ = getattr(subject.function, "__module__", "")
    # A promise of the same bits speaks of the forward pass. Most backward ones use atomics.
    name = subject.name and f"{subject.name}-backward"
    return Kernel(backward, op, subject.framework, subject.device, subject.contract, False, name)
