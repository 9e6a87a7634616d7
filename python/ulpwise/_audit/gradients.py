"""Watches the gradients that enter and leave one call, and changes none."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch
from torch.autograd.graph import get_gradient_edge

Edge = tuple[Any, int]  # A node of autograd, and which of its inputs.


class Port(NamedTuple):
    """An input or an output, as its gradient is to be read."""

    name: str
    dtype: Any
    view: tuple[Any, Any] | None  # Its shape and strides, if the gradient is that of its base.

    @staticmethod
    def of(name: str, x: Any, by_base: bool = False) -> "Port":
        return Port(name, x.dtype, (x.shape, x.stride()) if by_base else None)

    def read(self, gradient: Any) -> Any:
        copy = gradient.detach().to(self.dtype, copy=True)
        return copy if self.view is None else copy.contiguous().as_strided(*self.view)


def edge_of(x: Any) -> Edge:
    return tuple(get_gradient_edge(x)[:2])


def _base_of(x: Any) -> Any:
    """The tensor that it is a view of the whole of, if any.

    A write to a view drops the view's node. The gradient then goes by the base's.
    """
    base = x._base
    if base is None or (base.numel(), base.dtype) != (x.numel(), x.dtype):
        return None
    is_whole = base.is_contiguous() and base.storage_offset() == x.storage_offset() == 0
    return base if is_whole and base.requires_grad and 0 not in x.stride() else None


class Inputs:
    """Where their gradients go. Make it before the call, which may work in place."""

    def __init__(self, tensors: dict[str, Any]) -> None:
        wanted = {n: x for n, x in tensors.items() if x.requires_grad and torch.is_grad_enabled()}
        self.names = set(wanted)
        self._edges = {
            edge_of(base): Port.of(name, x, by_base=True)
            for name, x in wanted.items()
            if (base := _base_of(x)) is not None
        }
        self._edges |= {edge_of(x): Port.of(name, x) for name, x in wanted.items()}
        self._follows_casts = any(map(torch.is_autocast_enabled, ("cpu", "cuda")))

    def at(self, edge: Edge) -> Port | None:
        node = edge[0]
        # Autocast casts a weight once, for this call and for others.
        if edge not in self._edges and self._follows_casts and node is not None:
            source = node.next_functions[0] if node.name() == "ToCopyBackward0" else (None, 0)
            edge = source if hasattr(source[0], "variable") else edge
        return self._edges.get(edge)


def _is_made_since(node: Any, first: int) -> bool:
    return node is not None and node._sequence_nr() >= first and not hasattr(node, "variable")


def nodes_behind(outputs: Iterable[Any], first: int, ends: Callable[[Edge], Any]) -> set[Any]:
    """Those that were made since the node numbered `first`."""
    pending, found = [(y.grad_fn, y.output_nr) for y in outputs], set()
    while pending:
        node, _ = edge = pending.pop()
        if _is_made_since(node, first) and node not in found and not ends(edge):
            found.add(node)
            pending += node.next_functions
    return found


def custom_function(node: Any) -> str | None:
    """Its name, if the node runs a backward pass that somebody other than PyTorch wrote."""
    owner = getattr(node, "_forward_cls", None)
    if owner is None or owner.__name__ == "CompiledFunction":
        return owner and "compiled code"
    return None if owner.__module__.startswith(("torch.", "ulpwise.")) else str(owner.__name__)


def custom_functions(nodes: Iterable[Any]) -> set[str]:
    return {name for node in nodes if (name := custom_function(node))}


def _is_asked_for(node: Any) -> bool:
    try:
        return bool(torch._C._will_engine_execute_node(node))
    except RuntimeError:  # PyTorch's answer for a leaf that autograd.grad() is to return.
        return True


def _number(edge: Edge) -> tuple[int, int]:
    """A hook that held its own node would keep the graph alive."""
    return -1 if edge[0] is None else edge[0]._sequence_nr(), edge[1]


class GradientWatch:
    """Adds up what the call's nodes send, since an input's gradient includes its other uses."""

    def __init__(
        self,
        outputs: dict[str, Any],
        inputs: Inputs,
        first: int,
        finish: Callable[[dict[str, Any], dict[str, Any]], None],
    ) -> None:
        """`finish` gets a pass's gradients by output, and by input: None for one that is lost."""
        self.hooks: list[Any] = []
        self._finish, self._is_in_pass = finish, False
        self._incoming: dict[str, Any] = {}
        self._outgoing: dict[str, Any] = {}
        self._inner: dict[Any, Any] = {}  # What an output gets from another that is made of it.
        self._outputs: dict[Any, Port] = {}
        watched = []
        for name, y in outputs.items():
            base = _base_of(y)
            whole = base if base is not None and _is_made_since(base.grad_fn, first) else y
            number = _number((whole.grad_fn, whole.output_nr))
            if _is_made_since(whole.grad_fn, first) and number not in self._outputs:
                self._outputs[number] = Port.of(name, y, by_base=whole is not y)
                self.hooks.append(whole.register_hook(functools.partial(self._enters, number)))
                watched.append(whole)
        nodes = nodes_behind(watched, first, inputs.at)
        exits = {
            edge: inputs.at(edge)
            for node in nodes
            for edge in node.next_functions
            if edge[0] is not None and edge[0] not in nodes
        }
        self._ends = {edge: port for edge, port in exits.items() if port}
        self.reached = {port.name for port in self._ends.values()}
        self.custom_functions = custom_functions(nodes)
        self.is_closed = all(exits.values())  # Every way out of the call leads to an input.
        for node in nodes:
            targets = node.next_functions
            if any(edge in self._ends or _number(edge) in self._outputs for edge in targets):
                self.hooks.append(node.register_hook(functools.partial(self._leaves, targets)))

    def stop(self) -> None:
        for hook in self.hooks:
            hook.remove()

    def _begin_pass(self) -> None:
        if not self._is_in_pass:
            self._is_in_pass = True
            asked = [port.name for (node, _), port in self._ends.items() if _is_asked_for(node)]
            self._outgoing = dict.fromkeys(sorted(asked))
            torch.autograd.Variable._execution_engine.queue_callback(self._pass_ends)

    def _enters(self, number: Any, dy: Any) -> None:
        self._begin_pass()
        port, inner = self._outputs[number], self._inner.get(number)
        if dy is not None and (inner is None or not torch.equal(dy, inner)):
            self._incoming[port.name] = port.read(dy if inner is None else dy.detach() - inner)

    def _leaves(self, targets: tuple[Edge, ...], sent: tuple[Any, ...], _: Any) -> None:
        self._begin_pass()
        for edge, part in zip(targets, sent, strict=True):
            port, number = self._ends.get(edge), _number(edge)
            if part is not None and port is None and number in self._outputs:
                self._inner[number] = self._inner.get(number, 0) + part.detach()
            elif part is not None and port is not None and port.name in self._outgoing:
                part, before = port.read(part), self._outgoing[port.name]
                self._outgoing[port.name] = part if before is None else before + part

    def _pass_ends(self) -> None:
        incoming, outgoing = self._incoming, self._outgoing
        self._incoming, self._outgoing, self._inner, self._is_in_pass = {}, {}, {}, False
        # A second derivative would enter the call by other ways too.
        if torch.is_grad_enabled() or not torch._C._autograd._get_current_graph_task_keep_graph():
            self.stop()
        self._finish(incoming, outgoing)
