"""Calls a kernel on fresh copies and poisoned memory, sees what it does, and undoes it."""

import contextlib
from typing import Any

import torch
from torch.nn import Parameter

from .._arrays import synchronise
from .._core import BadInput
from .._trace import storage_key
from .expected import Expected
from .gradients import Graph, writable
from .observed import Observed, WrongResult, copy_of, in_memory, returned_by
from .poison import Guards, poison_bits, poisoned
from .scope import Scope, counterpart
from .storage import with_same_strides
from .trees import Function, Path, is_same_value, leaves_of, numbers_in
from .watch import MemoryWatch, bits_of, same_bits


def launch(
    kernel: Function,
    expected: Expected,
    poison: int,
    keeps_strides: bool = True,
    guards: Guards | None = None,
) -> Observed:
    """A reference gets row-major inputs, as it did when it was traced."""
    with contextlib.ExitStack() as stack:
        if expected.asked.backward:
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.enable_grad())
        call = _Launch(kernel, expected, poison, keeps_strides)
        try:
            return call.observed(guards)
        except SystemExit as error:  # With a status of 0, the user's script would look green.
            raise RuntimeError(f"the kernel called sys.exit({error.code!r})") from error
        finally:
            call.undo()


class _Launch:
    def __init__(
        self, kernel: Function, expected: Expected, poison: int, keeps_strides: bool
    ) -> None:
        self.kernel, self.expected, self.poison = kernel, expected, poison
        self.start = torch.autograd._get_sequence_nr()
        self.leaves = expected.call.copied(keeps_strides)
        for name, mask in expected.buffers.items():
            x = self.leaves.tensors[name]
            bits_of(x).masked_fill_(mask, poison_bits(poison, x))
        self.given = writable(self.leaves) if expected.asked.backward else self.leaves
        self.scope = Scope(input=self.given.values, reference=expected.reference, kernel=kernel)
        self.tensors = self.scope.tensors | expected.state.unreached
        shared = {id(self.tensors.get(path)) for path in expected.state.names}
        self.own = {path: x for path, x in self.tensors.items() if id(x) not in shared}
        self.names = self._names()
        self.watch = MemoryWatch(self.tensors[path] for path in self.names if path in self.tensors)

    def _names(self) -> dict[Path, str]:
        """The reference's state, the kernel's own copies of it, and the user's inputs.

        Whatever else the kernel owns, such as a cache or a workspace, is its own affair.
        """
        names = dict(self.expected.state.names)
        for path, name in self.expected.state.names.items():
            if path[0] != "input" and path in self.tensors:
                # A workspace may happen to equal a tensor that the reference only reads.
                x, is_written = self.tensors[path], name in self.expected.written
                copies = [p for p, y in self.own.items() if is_written or isinstance(y, Parameter)]
                untaken = {p: y for p, y in self.own.items() if p not in names}
                if own := counterpart(path, x, untaken, copies):
                    names[own] = name
        originals = {storage_key(x): name for name, x in self.expected.call.tensors.items()}
        named = {id(self.tensors.get(path)) for path in names}
        for path, x in self.scope.tensors.items():
            if storage_key(x) in originals and id(x) not in named:
                names[path] = originals[storage_key(x)]
        return names

    def undo(self) -> None:
        synchronise()
        # Where the reference keeps no count, a kernel's second call must be right with its own.
        if counts := self.expected.state.counts:
            self.scope.put_back_counts(flags=counts)
        self.scope.put_back(self.names, self.watch.restore())

    def observed(self, guards: Guards | None) -> Observed:
        expected = self.expected
        buffers = [x for name, x in self.given.tensors.items() if name in expected.written]
        with poisoned(self.poison, list(expected.wanted.values())):
            with guards or contextlib.nullcontext():
                result = self.given.to(self.kernel)
            leaves = leaves_of(result)
            # Copies are queued at once, as the next kernel of a model would be.
            early = [(y, copy_of(y)) for y in (*in_memory(leaves), *buffers) if y.is_cuda]
        synchronise()
        written = self._written()
        seen = Observed(result, written)
        if not all(same_bits(*pair) for pair in early):
            evidence = "an output changed after the call: work on another stream was not waited for"
            seen.faults.append(("unfinished-work", evidence))
        for name in expected.written.keys() - written.keys():
            seen.faults.append(
                ("never-written", f"the reference sets '{name}', and the kernel does not")
            )
        numbers = numbers_in(self.given.values)
        for name, wanted in expected.numbers.items():
            if not is_same_value(got := numbers.get(name), wanted):
                evidence = f"it leaves '{name}' as {got!r}, and the reference as {wanted!r}"
                seen.faults.append(("wrong-result", evidence))
        allowed = [*in_memory(leaves), *written.values()]
        with contextlib.suppress(WrongResult):
            if expected.asked.backward and not seen.faults:
                seen.forward_outputs(expected)
                result = leaves if expected.returned else {}
                outputs = expected.outputs_of(returned_by(expected, result, written), written)
                graph = Graph(expected.differentiable(outputs), self.start)
                with graph.each_function_under(guards):
                    allowed += self._backward(graph, seen)
        seen.faults += guards.faults() if guards else ()
        self._find_stray_writes(seen, allowed)
        return seen

    def _written(self) -> dict[str, Any]:
        """The kernel may share each with the reference, or have its own."""
        after = self.scope.now()
        now = after.tensors | self.expected.state.unreached
        added = [p for p in after.tensors if p in after.slots and p not in self.tensors]
        found = {}
        for path, name in self.names.items():
            if name not in self.expected.written:
                continue
            if path not in self.tensors:
                alike = [p for p in added if p == path] or [p for p in added if p[-1] == path[-1]]
                if alike:
                    found[name] = now[alike[0]]
                    added.remove(alike[0])
            elif path in now:
                is_changed = now[path] is not self.tensors[path] or self.watch.is_changed(now[path])
                if name not in found or is_changed:
                    found[name] = now[path]
        return found

    def _find_stray_writes(self, seen: Observed, allowed: list[Any]) -> None:
        now = self.scope.now().tensors | self.expected.state.unreached
        watched = {path: name for path, name in self.names.items() if path in self.tensors}
        free = self.expected.asked.overwrites
        allowed += [now[path] for path, name in watched.items() if name in free and path in now]
        for path, name in watched.items():
            if fault := self.watch.stray_write(name, self.tensors[path], now.get(path), allowed):
                seen.faults.append(fault)

    def _trained(self, graph: Graph) -> dict[str, Any]:
        """The kernel's tensor for each that has a gradient in the reference."""
        found = {name: x for name, x in self.leaves.tensors.items() if x.requires_grad}
        known = {id(x) for x in (*found.values(), *self.expected.trained.values())}
        listed = {id(x): (path, x) for path, x in reversed(self.own.items())}
        own = {path: x for path, x in self.own.items() if listed[id(x)][0] == path}
        own |= {("kernel", None, key): x for key, x in graph.leaves.items() if key not in listed}
        own = {path: x for path, x in own.items() if id(x) in graph.leaves.keys() - known}
        lacking = []
        for path, name in self.expected.state.names.items():
            if (x := self.expected.trained.get(name)) is not None:
                other = None if id(x) in graph.leaves else counterpart(path, x, own, own)
                found[name] = x if other is None else own.pop(other)
                lacking += [] if id(found[name]) in graph.leaves else [name]
        if lacking and own:
            raise BadInput(
                "the kernel has parameters of its own, but none with the name or values of the "
                f"reference's '{lacking[0]}'; share it, or freeze it with requires_grad_(False)"
            )
        return found

    def _backward(self, graph: Graph, seen: Observed) -> list[Any]:
        """Returns the gradients themselves."""
        incoming = {
            name: with_same_strides(dy).to(graph.outputs[name])
            for name, dy in self.expected.incoming.items()
            if name in graph.outputs
        }
        given = {f"d{name}": dy for name, dy in incoming.items()} | graph.outputs
        watch, trained = MemoryWatch(given.values()), self._trained(graph)
        with poisoned(self.poison, list(trained.values())):
            gradients = graph.gradients(incoming, trained)
            seen.gradients = {name: copy_of(dx) for name, dx in gradients.items()}
        synchronise()
        named = *given.items(), *self.given.tensors.items()
        free = [x for name, x in named if name in self.expected.asked.overwrites]
        found = in_memory(leaves_of(gradients))
        for name, x in given.items():
            if fault := watch.stray_write(name, x, x, found + free):
                seen.faults.append(fault)
        return found
