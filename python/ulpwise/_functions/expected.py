"""Runs a reference, once, and keeps all that it did: its result, its writes and its gradients."""

import contextlib
import functools
import itertools
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import torch

from .._core import BadInput
from .._trace import CallSite, Trace, TraceOptions, require_plain, storage_key
from .._verdicts.loans import CachedReference
from . import rows
from .gradients import Graph, incoming_for, writable
from .scope import Scope
from .state import State
from .trees import Function, NamedArguments, Path, leaves_of, numbers_in, output_names
from .watch import overlap, same_bits


@dataclass(frozen=True)
class Asked:
    """What the user says of a call, beside its arguments."""

    backward: bool = False
    grad_outputs: Any = None
    where: Any = None
    overwrites: Collection[str] = ()
    seed: int = 0
    resizes: bool = False  # `where` and `grad_outputs` were given for other sizes.
    most_elements: int | None = None  # A step of the reference that would make more raises.


class Expected:
    def __init__(
        self,
        reference: Function,
        call: NamedArguments,
        asked: Asked,
        variant: TraceOptions | None = None,
    ) -> None:
        self.reference, self.call, self.asked = reference, call, asked
        self.variant = variant or TraceOptions()
        self.trace = Trace(self.variant, asked.most_elements)
        self.keeper: CachedReference | None = None  # For one that judges many kernels.
        self.is_confirmed = False  # A result near its own has been within budget.
        self.incoming: dict[str, Any] = {}  # Gradients, by the name of the output.
        self.traced_incoming: dict[str, Any] = {}  # The copies of them that the trace knows.
        self.is_loss = False  # All of them are ulpwise's own, for single numbers.
        self.trained: dict[str, Any] = {}  # What has a gradient, beside the inputs.
        self.masks: dict[str, Any] = {}  # By output: true in the rows that are judged.
        self.unused: dict[str, Any] = {}  # By output: true where it held NaN, and still does.
        writes_leaves = asked.backward or not torch.is_grad_enabled()
        # A reference may differentiate, unless its weights were made where nothing can.
        weights = Scope(reference=reference).tensors if torch.is_inference_mode_enabled() else {}
        self._only_infers = not asked.backward and any(x.is_inference() for x in weights.values())
        with self.modes():
            start, leaves = torch.autograd._get_sequence_nr(), call.copied(keeps_strides=False)
            given = writable(leaves) if writes_leaves else leaves
            self.state = State(reference, given.values, self.trace.memory)
            try:
                after = self._run(leaves, given, start)
            finally:
                self.state.put_back()
            self._compare(after)
        operands = (*given.tensors.values(), *self.state.weights())
        read = [x for x in operands if x.is_floating_point() and self.trace.memory.was_read(x)]
        # A lone scale says nothing of the precision of the data.
        self.input_types = {x.dtype for x in [x for x in read if x.numel() > 1] or read}
        known = [*self.state.names.values(), *self.incoming, *(f"d{y}" for y in self.incoming)]
        known += [name for name in numbers_in(given.values) if name not in call.values]
        if unknown := [name for name in asked.overwrites if name not in known]:
            choices = ", ".join(dict.fromkeys(known))
            raise BadInput(f"overwrites: no '{unknown[0]}' is known; choose from {choices}")

    def varied(self, variant: TraceOptions) -> "Expected | None":
        """None if the reference cannot run so."""
        with contextlib.suppress(Exception):
            other = Expected(self.reference, self.call, self.asked, variant)
            for name in self.masks.keys() - other.masks.keys():
                other.masks[name] = self.masks[name]
                other.hide(name, self.masks[name])
            return other
        return None

    @contextlib.contextmanager
    def modes(self) -> Iterator[None]:
        """Those in which the reference runs."""
        with torch.inference_mode(self._only_infers), torch.set_grad_enabled(not self._only_infers):
            yield

    def _run(self, leaves: NamedArguments, given: NamedArguments, start: int) -> dict[str, Any]:
        """Returns copies of what was written."""
        inputs, before = given.tensors, numbers_in(given.values)
        result = leaves_of(self.trace.record(lambda: given.to(self.reference)))
        is_fp64 = {x.dtype for x in inputs.values() if x.is_floating_point()} == {torch.float64}
        dtype = torch.float64 if is_fp64 else torch.float32
        self.result = {path: self.trace.as_tensor(leaf, dtype) for path, leaf in result.items()}
        # The computed numbers that it returns, which are judged as tensors.
        self.items = [path for path, leaf in result.items() if leaf is not self.result[path]]
        # Those that it changed in its arguments, such as a count of steps.
        self.numbers = {
            name: number
            for name, number in numbers_in(given.values).items()
            if number is not before.get(name) and name not in self.asked.overwrites
        }
        self.returned = output_names(self.result)
        written = {n: x for n, x in self.state.written().items() if n not in self.asked.overwrites}
        # The names of the written tensors as outputs, which differ only for an input called y.
        self.written = {n: f"{n}_written" if n in self.returned.values() else n for n in written}
        self.twins = {
            path: name for path, y in self.result.items() for name, x in written.items() if x is y
        }
        outputs = self.outputs_of(self.result, written)
        for name, y in outputs.items():
            require_plain(y, CallSite(name, "the return"))
        if not any(y.numel() for y in outputs.values()):
            raise BadInput("the reference neither returns nor writes a tensor that has elements")
        originals = self.call.tensors
        for name, other in itertools.product(written.keys() & inputs.keys(), inputs):
            if inputs[name] is not inputs[other] and overlap(originals[name], originals[other]):
                raise BadInput(f"the reference writes to '{name}', which overlaps '{other}'")
        self.is_defined = not any(y.isnan().any() for y in outputs.values())
        self.filled = {name: mask for name, x in inputs.items() if (mask := self._filled(x)).any()}
        if (where := self.asked.where) is not None:
            stored = [self.written[name] for name in written if name not in inputs]
            with_rows = {name: y for name, y in outputs.items() if name not in stored}
            if not isinstance(where, dict):
                weights = self.state.weights()
                where = rows.outputs_with_rows(where, with_rows, inputs.values(), weights)
            self.masks = rows.fitted(where, outputs, self.asked.resizes)
        # By output, the tensor whose recorded contents it must hold.
        self.wanted = {name: y.detach() for name, y in outputs.items()}
        after = {name: x.detach().clone() for name, x in written.items()}
        # What those held when it had run, since its state will be put back.
        self.own = {name: y.clone() for name, y in self.wanted.items()}
        for name, mask in self.masks.items():
            self.hide(name, mask)
        if self.asked.backward:
            self._differentiate(self.differentiable(outputs), leaves, start)
        return after

    def outputs_of(self, result: dict[Path, Any], written: dict[str, Any]) -> dict[str, Any]:
        outputs = {name: result[path] for path, name in self.returned.items()}
        return outputs | {self.written[n]: x for n, x in written.items() if n in self.written}

    def differentiable(self, outputs: dict[str, Any]) -> dict[str, Any]:
        """A tensor that is both written and returned gets one incoming gradient."""
        twice = [self.written[name] for name in self.twins.values()]
        return {name: y for name, y in outputs.items() if name not in twice}

    def _filled(self, x: Any) -> Any:
        """The elements of an input that the reference writes without reading: an `out` buffer."""
        views = [v for v in self.trace.memory.filled if storage_key(v) == storage_key(x)]
        mask = torch.zeros(x.shape if views else (), dtype=torch.bool, device=x.device)
        for view in views:
            mask.as_strided(view.shape, view.stride(), view.storage_offset()).fill_(True)
        return mask

    def _differentiate(self, outputs: dict[str, Any], leaves: NamedArguments, start: int) -> None:
        asked, graph = self.asked, Graph(outputs, start)
        incoming = incoming_for(outputs, asked.grad_outputs, asked.seed, asked.resizes)
        if not incoming:
            raise BadInput("backward=True, but no output of the reference has a gradient")
        self.incoming = {name: rows.kept(dy, self.masks.get(name)) for name, dy in incoming.items()}
        given = {name: dy.contiguous().clone() for name, dy in self.incoming.items()}
        self.traced_incoming = given
        self.is_loss = asked.grad_outputs is None and all(dy.numel() == 1 for dy in given.values())
        self.trace.memory.name({f"d{name}": dy for name, dy in given.items()})
        inputs = {name: x for name, x in leaves.tensors.items() if x.requires_grad}
        found = [x for x in self.state.scope.tensors.values() if id(x) in graph.leaves]
        for x in (*found, *graph.leaves.values()):
            if not any(x is each for each in inputs.values()):
                self.trained[self.state.name_tensor(x)] = x
        of = inputs | self.trained
        for name, gradient in self.trace.record(lambda: graph.gradients(given, of)).items():
            if gradient is None:
                gradient = self.trace.record(functools.partial(torch.zeros_like, of[name]))
            output = self.gradient_name(name)
            self.wanted[output] = self.own[output] = gradient.detach()

    def gradient_name(self, name: str) -> str:
        return f"d{name}_input" if f"d{name}" in self.written.values() else f"d{name}"

    def hide(self, name: str, mask: Any) -> None:
        """The output is to hold zeros where the mask is false."""
        y, mask = self.wanted[name], mask.to(self.wanted[name].device).contiguous().clone()
        self.wanted[name] = self.trace.record(lambda: rows.kept(y, mask))
        self.own[name] = rows.kept(self.own[name], mask)

    def _compare(self, after: dict[str, Any]) -> None:
        """What was written, with what was there before."""
        # Zeros in a buffer may be a part of the kernel's interface, as for atomic additions.
        inputs = self.call.tensors
        self.buffers = {n: mask for n, mask in self.filled.items() if inputs[n].double().any()}
        self.changes_nothing = self.twins.keys() == self.returned.keys() and not self.buffers
        for name, x in after.items():
            before = self.state.before(name)
            is_alike = before is not None and (before.shape, before.dtype) == (x.shape, x.dtype)
            self.changes_nothing &= is_alike and same_bits(before, x)
            if is_alike and (unused := before.isnan() & x.isnan()).any():
                twins = [self.returned[path] for path, own in self.twins.items() if own == name]
                for output in (self.written[name], *twins):
                    self.unused[output] = unused
                    self.hide(output, ~unused)
