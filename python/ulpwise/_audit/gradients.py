"""Watches the gradients that enter and leave one call of a module, and changes none."""

from collections.abc import Callable
from typing import Any

import torch
from torch.autograd.graph import get_gradient_edge


def edges_of(tensors: dict[str, Any]) -> dict[tuple[Any, int], str]:
    """Where each tensor's gradient goes. Take them before a call, which may work in place."""
    wanted = {name: x for name, x in tensors.items() if x.requires_grad and torch.is_grad_enabled()}
    return {tuple(get_gradient_edge(x)[:2]): name for name, x in wanted.items()}


class Watch:
    """Adds up what the call's nodes send, since an input's gradient includes its other uses."""

    def __init__(
        self,
        outputs: dict[str, Any],
        edges: dict[tuple[Any, int], str],
        first_node: int,
        finish: Callable[[dict[str, Any], dict[str, Any]], None],
    ) -> None:
        self._incoming: dict[str, Any] = {}
        self._outgoing: dict[str, Any] = {}
        self._finish = finish
        self.hooks = [
            y.register_hook(lambda dy, name=name: self._enters(f"d{name}", dy))
            for name, y in outputs.items()
            if y.requires_grad
        ]
        pending, seen = [y.grad_fn for y in outputs.values()], set()
        while pending:
            node = pending.pop()
            if node is None or node in seen or node._sequence_nr() < first_node:
                continue
            seen.add(node)
            names = [edges.get(edge) for edge in node.next_functions]
            pending += [
                e[0] for e, name in zip(node.next_functions, names, strict=True) if not name
            ]
            if any(names):
                self.hooks.append(
                    node.register_hook(lambda sent, _, n=names: self._leaves(n, sent))
                )

    def _enters(self, name: str, dy: Any) -> None:
        if not self._incoming:
            torch.autograd.Variable._execution_engine.queue_callback(self._pass_ends)
        self._incoming[name] = dy.detach().clone()

    def _leaves(self, names: list[str | None], sent: tuple[Any, ...]) -> None:
        for name, part in zip(names, sent, strict=True):
            if name and part is not None:
                before = self._outgoing.get(name)
                self._outgoing[name] = part.detach().clone() if before is None else before + part

    def _pass_ends(self) -> None:
        incoming, outgoing, self._incoming, self._outgoing = self._incoming, self._outgoing, {}, {}
        if outgoing:
            self._finish(incoming, outgoing)
