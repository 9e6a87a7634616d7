"""Judges any kernel against the few lines of PyTorch that are its reference."""

import copy
import inspect
import os
import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from . import _core
from ._arrays import memory_of, to_numpy
from ._checks import JUDGING_OPTIONS, Verdict, _asserted, amended, as_text, verdict_of
from ._core import BadInput

Function = Callable[..., Any]


def name_of(function: Function) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def map_tensors(change: Function, tree: Any) -> Any:
    import torch
    from torch.utils._pytree import tree_map_only

    return tree_map_only(torch.Tensor, change, tree)


def tensors_in(tree: Any) -> list[Any]:
    found: list[Any] = []
    map_tensors(found.append, dict(tree) if isinstance(tree, Mapping) else tree)
    return found


def named_outputs(result: Any, whose: str) -> dict[str, Any]:
    """`y` for one; `y0`, `y1` and so on for several."""
    tensors = tensors_in(dict(sorted(result.items())) if isinstance(result, Mapping) else result)
    if not tensors:
        raise BadInput(f"{whose} must be PyTorch tensors, not {type(result).__name__}")
    return {"y": tensors[0]} if len(tensors) == 1 else {f"y{i}": y for i, y in enumerate(tensors)}


def named_inputs(reference: Function, inputs: tuple[Any, ...]) -> dict[str, Any]:
    """The tensors among them, by the names of the reference's parameters."""
    try:
        parameters = inspect.signature(getattr(reference, "forward", reference)).parameters.values()
        names = [
            p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
        ]
    except (TypeError, ValueError):
        names = []
    named: dict[str, Any] = {}
    for place, given in enumerate(inputs):
        name, tensors = names[place] if place < len(names) else f"x{place}", tensors_in(given)
        named |= {f"{name}{i}" if len(tensors) > 1 else name: x for i, x in enumerate(tensors)}
    return named


def state_of(function: Function, kind: str) -> dict[str, Any]:
    """A module's parameters or buffers."""
    owner = getattr(function, "__self__", function)
    found: Any = getattr(owner, f"named_{kind}", dict)()
    return {re.sub(r"\W", "_", n.removeprefix("_orig_mod.")): x for n, x in dict(found).items()}


def _copies(inputs: tuple[Any, ...], keeps_strides: bool) -> tuple[Any, ...]:
    def copied(x: Any) -> Any:
        plain = x.detach()
        fresh = copy.deepcopy(plain) if keeps_strides else plain.contiguous().clone()
        return fresh.requires_grad_(x.requires_grad)

    return tuple(map_tensors(copied, inputs))


def generated(like: Any, family: str, name: str, seed: int, *scaling: float) -> Any:
    """A row-major tensor from a family of inputs, times a magnitude and plus an offset."""
    import torch

    made = torch.empty(like.shape, dtype=like.dtype)
    _core.fill(memory_of(name, to_numpy(made)), family, name, seed, *(scaling or (1, 0)))
    return made.to(like.device)


@dataclass
class Gradients:
    """Both the kernel and the reference are given these, and asked for the same gradients."""

    wanted: list[str]
    incoming: dict[str, Any] = field(default_factory=dict)
    alone: bool = False  # The outputs themselves are not judged.

    def of(self, outputs: dict[str, Any], tensors: dict[str, Any]) -> dict[str, Any]:
        import torch

        given = [(y, self.incoming.get(f"d{name}")) for name, y in outputs.items()]
        pairs = [(y, dy) for y, dy in given if y.requires_grad and dy is not None]
        if not pairs:
            raise BadInput("backward=True, but no output has a gradient function")
        # A fused backward pass may write over what it is given.
        ys, dys = [y for y, _ in pairs], [dy.to(y.dtype, copy=True) for y, dy in pairs]
        xs = [tensors[name] for name in self.wanted]
        found = torch.autograd.grad(ys, xs, dys, allow_unused=True, materialize_grads=True)
        return {f"d{name}": gradient for name, gradient in zip(self.wanted, found, strict=True)}


@dataclass
class Trial:
    """A reference, its inputs, and what a kernel made of them."""

    reference: Function
    inputs: tuple[Any, ...]
    got: dict[str, Any]
    gradients: Gradients | None = None
    kernel: str = "the output"

    def _run_reference(self, inputs: tuple[Any, ...], where: Any) -> dict[str, Any]:
        outputs = named_outputs(self.reference(*inputs), "the reference's outputs")
        if self.gradients is not None:
            tensors = state_of(self.reference, "parameters") | named_inputs(self.reference, inputs)
            found = self.gradients.of(outputs, tensors)
            outputs = found if self.gradients.alone else outputs | found
        if outputs.keys() != self.got.keys():
            raise BadInput(
                f"there are {len(self.got)} outputs, but the reference gives {len(outputs)}"
            )
        return self._kept_rows(outputs, where)

    @staticmethod
    def _kept_rows(outputs: dict[str, Any], where: Any) -> dict[str, Any]:
        """With zeros in the rows that `where` leaves out."""
        if where is None:
            return outputs
        fitting = [name for name, y in outputs.items() if y.shape[: where.ndim] == where.shape]
        if not fitting:
            raise BadInput(f"where has shape {tuple(where.shape)}, with which no output begins")
        for name in fitting:
            y = outputs[name]
            rows = where.to(y.device).bool().reshape(*where.shape, *[1] * (y.ndim - where.ndim))
            outputs = outputs | {name: y.where(rows, y.new_zeros(()))}
        return outputs

    def judged(self, keywords: dict[str, Any], **fields: Any) -> Verdict:
        """`fields` go into the record."""
        import torch

        from ._trace import trace

        given = {name: value for name, value in keywords.items() if value is not None}
        where, folder = given.pop("where", None), given.pop("save_failures", None)
        known = (*JUDGING_OPTIONS, "contract", "arch")
        if unknown := [name for name in given if name not in known]:
            choices = ", ".join([*known, "where", "save_failures"])
            raise BadInput(f"unknown keyword '{unknown[0]}'; choose from {choices}")

        with torch.inference_mode(False), torch.enable_grad():
            inputs = _copies(self.inputs, keeps_strides=False)
            names = [*named_inputs(self.reference, inputs).items()]
            for kind in ("parameters", "buffers"):
                names += state_of(self.reference, kind).items()
            names += self.gradients.incoming.items() if self.gradients else []
            got = self._kept_rows({name: y.detach() for name, y in self.got.items()}, where)
            traced = trace(lambda: self._run_reference(inputs, where), names, got)

        arrays = {name: to_numpy(tensor) for name, tensor in traced.tensors.items()}
        memories = {name: memory_of(name, array) for name, array in arrays.items()}
        options = {name: as_text(given[name]) for name in JUDGING_OPTIONS if name in given}
        keys: dict[str, str] = {
            name: as_text(given[name]) for name in ("contract", "arch") if name in given
        }
        keys |= {"op": "formula", "formula": traced.formula, "kernel": self.kernel}
        verdict = verdict_of(*_core.check(memories, keys, options))
        verdict = amended(verdict, **{"name": name_of(self.reference)} | fields)
        return saved_if_failed(verdict, folder, memories, keys, options)


def saved_if_failed(
    verdict: Verdict, folder: Any, memories: Any, keys: dict[str, str], options: dict[str, str]
) -> Verdict:
    """With a replay line, if it failed and there is a folder for its capture."""
    if folder is None or verdict.outcome != "fail":
        return verdict
    Path(folder).mkdir(parents=True, exist_ok=True)
    stem = re.sub(r"[^\w.]+", "-", f"{verdict.record['kernel']}-{verdict.record['id']}").strip("-")
    path = os.path.join(folder, f"{stem}.safetensors")
    _core.save_capture(path, memories, keys)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    return amended(verdict, replay=shlex.join(["ulpwise", "check", path, *flags]))


def _as_inputs(inputs: Any) -> tuple[Any, ...]:
    return tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)


def check_function(reference: Function, inputs: Any, outputs: Any, /, **keywords: Any) -> Verdict:
    """Judges `outputs`, a tensor or several, against `reference(*inputs)`.

    The kernel may round wherever the reference's types do. The keywords are those of check(), with
    `where` for the rows to judge and `save_failures` for a folder. Raises BadInput for a reference
    that cannot be traced.
    """
    return Trial(reference, _as_inputs(inputs), named_outputs(outputs, "the outputs")).judged(
        keywords
    )


def tried(
    kernel: Function, reference: Function, inputs: tuple[Any, ...], backward: bool, seed: int = 0
) -> Trial:
    """Calls the kernel, on copies of the inputs."""
    import torch

    inputs = map_tensors(lambda x: x.detach().requires_grad_(x.requires_grad), inputs)
    if backward and not any(x.requires_grad for x in tensors_in(inputs)):
        for x in tensors_in(inputs):
            x.requires_grad_(x.is_floating_point() and x.element_size() > 1)
    copies = _copies(inputs, keeps_strides=True)
    with torch.set_grad_enabled(backward or torch.is_grad_enabled()):
        # A kernel may work in place, which PyTorch forbids on a leaf.
        given = map_tensors(_no_leaf, copies) if backward else copies
        outputs = named_outputs(kernel(*given), "the kernel's outputs")
        got = {name: y.detach().clone() for name, y in outputs.items()}
        if not backward:
            return Trial(reference, inputs, got, kernel=name_of(kernel))
        # A kernel that is a module has parameters of its own, under the reference's names.
        trained = {n: x for n, x in state_of(reference, "parameters").items() if x.requires_grad}
        own = state_of(kernel, "parameters")
        if own and (missing := trained.keys() - own.keys()):
            raise BadInput(f"the kernel has no parameter '{min(missing)}', which the reference has")
        tensors = {name: own.get(name, x) for name, x in trained.items()}
        tensors |= {n: x for n, x in named_inputs(reference, copies).items() if x.requires_grad}
        gradients = Gradients(list(tensors))
        for name, y in outputs.items():
            if y.is_floating_point():
                gradients.incoming[f"d{name}"] = generated(y, "normal", f"d{name}", seed)
        return Trial(
            reference, inputs, got | gradients.of(outputs, tensors), gradients, name_of(kernel)
        )


def _no_leaf(x: Any) -> Any:
    import torch

    class Same(torch.autograd.Function):  # type: ignore[misc]
        forward = staticmethod(lambda _, x: copy.deepcopy(x.detach()))
        backward = staticmethod(lambda _, dy: dy)

    return Same.apply(x) if x.requires_grad else x


def check_kernel(
    kernel: Function, reference: Function, /, *inputs: Any, backward: bool = False, **keywords: Any
) -> Verdict:
    """As check_function, for `kernel(*inputs)`.

    With `backward`, it also judges the gradients of the inputs that require one, or of all
    floating-point inputs if none does, and those of a module's parameters.
    """
    return tried(kernel, reference, inputs, backward).judged(keywords)


def assert_function(reference: Function, inputs: Any, outputs: Any, /, **keywords: Any) -> Verdict:
    """Raises AssertionError, with the diagnosis, unless check_function gives a pass."""
    __tracebackhide__ = True
    return _asserted(check_function(reference, inputs, outputs, **keywords))


def assert_kernel(
    kernel: Function, reference: Function, /, *inputs: Any, **keywords: Any
) -> Verdict:
    """Raises AssertionError, with the diagnosis, unless check_kernel gives a pass."""
    __tracebackhide__ = True
    return _asserted(check_kernel(kernel, reference, *inputs, **keywords))
