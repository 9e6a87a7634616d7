"""What one call of a kernel left behind."""

from typing import Any

import torch

from .._trace import storage_key
from .expected import Expected
from .rows import kept
from .scope import is_dense
from .trees import Path, difference, leaves_of, misfit, tensors_in
from .watch import Fault, bits_of, same_bits


class WrongResult(Exception):
    """Whatever its values are."""


def copy_of(leaf: Any) -> Any:
    is_plain = type(leaf) in (torch.Tensor, torch.nn.Parameter) and is_dense(leaf)
    is_plain = is_plain and not leaf.is_complex()
    # As bits, since a copy of booleans would turn poison into True.
    return bits_of(leaf).clone().view(leaf.dtype) if is_plain else leaf


def in_memory(leaves: dict[Path, Any]) -> list[Any]:
    return [y for y in leaves.values() if isinstance(y, torch.Tensor) and is_dense(y)]


def returned_by(expected: Expected, result: dict[Path, Any], after: Any) -> dict[Path, Any]:
    """To return what was written and to return None are the same."""
    if result.get((), ()) is None and expected.twins.keys() == expected.result.keys():
        return {path: after.get(name) for path, name in expected.twins.items()}
    numbers = [path for path in expected.items if isinstance(result.get(path), float)]
    return result | {p: torch.tensor(result[p], dtype=expected.result[p].dtype) for p in numbers}


class Observed:
    """It keeps copies. `after` holds state as the call left it, and `gradients` may hold None."""

    def __init__(
        self,
        result: Any,
        after: dict[str, Any] | None = None,
        gradients: dict[str, Any] | None = None,
    ) -> None:
        leaves = leaves_of(result)
        self.result = {path: copy_of(leaf) for path, leaf in leaves.items()}
        self.after = {name: copy_of(x) for name, x in (after or {}).items()}
        self.gradients = {name: copy_of(x) for name, x in (gradients or {}).items()}
        self.faults: list[Fault] = []
        keys = {storage_key(y) for y in in_memory(leaves)}
        self.returned = {name for name, x in (after or {}).items() if storage_key(x) in keys}
        kept_keys = {storage_key(x) for x in (after or {}).values()}
        self._returns_only_state = len(in_memory(leaves)) == len(leaves) and keys <= kept_keys

    def is_like(self, other: "Observed") -> bool:
        """Whether their tensors have the same bits."""
        own, others = (tensors_in([x.result, x.after, x.gradients]) for x in (self, other))
        return len(own) == len(others) and all(map(same_bits, own, others))

    def forward_outputs(self, expected: Expected) -> dict[str, Any]:
        """Raises WrongResult."""
        result = returned_by(expected, self.result, self.after)
        if expected.result.get((), ()) is None and self._returns_only_state:
            result = expected.result
        if reason := difference(result, expected.result, expected.input_types):
            raise WrongResult(reason)
        outputs = expected.outputs_of(result, self.after)
        for path, name in expected.twins.items():
            if name in self.after and same_bits(result[path], self.after[name]):
                outputs.pop(expected.written[name], None)
        return outputs

    def outputs(self, expected: Expected, forward: bool = True) -> dict[str, Any]:
        """As the oracle is to see them. Raises WrongResult."""
        outputs = self.forward_outputs(expected) if forward else {}
        for of, gradient in self.gradients.items():
            if (name := expected.gradient_name(of)) in expected.wanted:
                wanted = expected.wanted[name]
                outputs[name] = torch.zeros_like(wanted) if gradient is None else gradient
            elif gradient is not None and gradient.any():
                raise WrongResult(f"'{of}' gets a gradient, but in the reference it gets none")
        for name, y in outputs.items():
            # State that is kept narrower would be read back so, by the next call.
            types = expected.input_types if name in expected.returned.values() else ()
            if reason := misfit(name, y, expected.wanted[name], types):
                raise WrongResult(reason)
            if name in expected.unused:
                marks = torch.where(y.isnan(), 0, torch.nan).to(y.dtype)
                y = marks.where(expected.unused[name].to(y.device), y)
            outputs[name] = kept(y, expected.masks.get(name))
        return {name: y for name, y in outputs.items() if y.numel()}
