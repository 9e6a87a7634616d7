"""Which gradients are asked for, and what is fed to the backward pass."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from .. import _core
from .._arrays import memory_of, to_numpy
from .._core import BadInput
from .rows import resized
from .storage import with_same_strides
from .trees import NamedArguments

# 1 would hide a kernel that ignores it. With a power of two, a kernel may round its gradients
# before it scales them, as fused losses do. Further losses get further powers.
LOSS_GRADIENT = 2.0


def trained(call: NamedArguments) -> NamedArguments:
    """Unless the user picked some inputs, all that can have a gradient require one.

    A Parameter requires one by itself, so it picks nothing, and a frozen one stays frozen.
    """

    def is_parameter(x: Any) -> bool:
        return any(isinstance(each, torch.nn.Parameter) for each in (x, x._base))

    def marked(_: str, x: Any) -> Any:
        is_real = x.is_floating_point() and x.element_size() > 1
        if is_parameter(x) or not is_real:
            return x
        return (with_same_strides(x.detach()) if x.is_inference() else x).detach().requires_grad_()

    if any(x.requires_grad and not is_parameter(x) for x in call.tensors.values()):
        return call
    with torch.inference_mode(False):
        return call.mapped(marked)


class _Same(torch.autograd.Function):  # type: ignore[misc]
    forward = staticmethod(lambda _, x: with_same_strides(x.detach()))
    backward = staticmethod(lambda _, dy: dy)


def writable(call: NamedArguments) -> NamedArguments:
    """A function may work in place, which PyTorch forbids on a leaf."""
    made = {id(x): _Same.apply(x) if x.requires_grad else x for x in call.tensors.values()}
    return call.mapped(lambda _, x: made[id(x)])


def _normal_like(y: Any, name: str, seed: int) -> Any:
    made = torch.empty(y.shape, dtype=y.dtype, device="cpu")
    _core.fill(memory_of(name, to_numpy(made)), name, seed)
    return made.to(y.device)


def incoming_for(outputs: dict[str, Any], given: Any, seed: int, resizes: bool) -> dict[str, Any]:
    """By output. `given` is the user's grad_outputs, with None for an output that gets none."""
    live = {name: y for name, y in outputs.items() if y.requires_grad and y.numel()}
    if given is None:
        losses = [name for name, y in live.items() if y.numel() == 1]
        return {
            name: torch.full_like(y, LOSS_GRADIENT ** (1 + losses.index(name) % 4))
            if name in losses
            else _normal_like(y, f"d{name}", seed)
            for name, y in live.items()
        }
    if not isinstance(given, Mapping):
        given = given if isinstance(given, Sequence) else [given]
        if len(given) > len(outputs):
            raise BadInput(f"grad_outputs has {len(given)} entries, for {len(outputs)} outputs")
        given = dict(zip(outputs, given, strict=False))
    incoming = {}
    for name, dy in given.items():
        if dy is None:
            continue
        if name not in live:
            raise BadInput(f"grad_outputs: '{name}' has no gradient; these do: {', '.join(live)}")
        y = live[name]
        dy = torch.as_tensor(dy, dtype=y.dtype, device=y.device).detach()
        dy = resized(dy, y.shape) if resizes and dy.ndim == y.ndim else dy
        if dy.shape != y.shape:
            shapes = f"{tuple(dy.shape)} for '{name}', which has {tuple(y.shape)}"
            raise BadInput(f"grad_outputs has shape {shapes}")
        incoming[name] = dy
    return incoming


def unscaled(gradients: dict[str, Any]) -> dict[str, Any] | None:
    """A loss's gradients as they were stored, if that was before they were scaled and it shows.

    It shows in fp16's subnormal numbers, where a value that was doubled has a last bit of zero.
    """
    stored = {name: dx / LOSS_GRADIENT for name, dx in gradients.items()}
    halves = [dx for dx in stored.values() if dx.dtype == torch.float16]
    shows = any(((dx != 0) & (dx.abs() < torch.finfo(dx.dtype).tiny)).any() for dx in halves)
    is_exact = all(torch.equal(dx * LOSS_GRADIENT, gradients[n]) for n, dx in stored.items())
    return stored if shows and is_exact else None


class Graph:
    """What autograd has recorded behind some outputs, since the node numbered `start`."""

    def __init__(self, outputs: dict[str, Any], start: int) -> None:
        self.outputs = {name: y for name, y in outputs.items() if y.requires_grad}
        self.leaves = {id(y): y for y in self.outputs.values() if y.is_leaf}
        self._has_older_nodes = False
        self._nodes: set[Any] = set()
        pending = [y.grad_fn for y in self.outputs.values()]
        while pending:
            if (node := pending.pop()) is None or node in self._nodes:
                continue
            self._nodes.add(node)
            if node.name() == "torch::autograd::AccumulateGrad":
                self.leaves[id(node.variable)] = node.variable
            self._has_older_nodes |= node._sequence_nr() < start
            pending += [inner for inner, _ in node.next_functions]

    @contextlib.contextmanager
    def each_function_under(self, mode: Any) -> Iterator[None]:
        """A mode around autograd's call would not reach the backward pass of a Function."""

        def enter(*_: Any) -> None:
            mode.__enter__()

        def leave(*_: Any) -> None:
            mode.__exit__(None, None, None)

        with contextlib.ExitStack() as hooks:
            for node in self._nodes if mode else ():
                if isinstance(node, torch.autograd.function.BackwardCFunction):
                    hooks.enter_context(node.register_prehook(enter))
                    hooks.enter_context(node.register_hook(leave))
            yield

    def gradients(self, incoming: dict[str, Any], of: dict[str, Any]) -> dict[str, Any]:
        """None where there is none. The user's own nodes stay usable."""
        names = [name for name in incoming if name in self.outputs]
        xs = {name: x for name, x in of.items() if x.requires_grad}
        if not names or not xs:
            return dict.fromkeys(of)
        found = torch.autograd.grad(
            [self.outputs[name] for name in names],
            list(xs.values()),
            [incoming[name] for name in names],
            retain_graph=self._has_older_nodes,
            allow_unused=True,
        )
        return dict.fromkeys(of) | dict(zip(xs, found, strict=True))
