"""Saves a traced reference as an operation, for a kernel that runs with no Python."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from .. import _core
from .._core import BadInput
from .._trace import Traced
from .._trace.memory import REALS, TYPES
from .._verdicts.loans import BorrowedArrays
from .expected import Asked, Expected
from .rows import resized
from .trees import Function, NamedArguments, dims_of
from .watch import same_bits

Sizes = dict[str, int]


def _traced(reference: Function, call: NamedArguments) -> tuple[Traced, dict[str, Any]]:
    """With its outputs. Refuses a trace that might not hold for other values of the inputs."""
    expected = Expected(reference, call, Asked())
    if expected.written:
        raise BadInput(f"the reference writes to '{min(expected.written)}'; return it instead")
    trace = expected.trace
    for site in trace.steering():
        raise BadInput(f"the reference's path depends on its inputs' values, at {site.source}")
    for name, y in expected.own.items():
        if y.dtype not in (*REALS, torch.int32, torch.int8, torch.uint8):
            raise BadInput(f"'{name}' is {y.dtype}; return reals, int32, int8 or uint8")
    traced = trace.problem(expected.wanted, expected.own, [])
    if traced.reads_outputs or trace.unsorted or trace.rankings or trace.exits:
        raise BadInput("the reference's formula depends on the kernel's choices, or on an item()")
    return traced, expected.own


def _resized(call: NamedArguments, dims: dict[str, list[str]], sizes: Sizes) -> NamedArguments:
    return call.mapped(lambda name, x: resized(x, [sizes.get(d) or int(d) for d in dims[name]]))


def _all_sizes(own: Sizes, named: Mapping[str, Sequence[int]]) -> Iterator[tuple[Sizes, bool]]:
    """Those of the built-in suites and the user's, each alone; and whether the user named it."""
    yield own, True
    for size, n in own.items():
        for extent in (*named.get(size, ()), 1, max(n - 1, 1), n + 1, 4 * n + 3):
            yield own | {size: extent}, extent in named.get(size, ())


def _dim_of(name: str, extents: list[tuple[Sizes, int]]) -> str:
    """As a declaration has it, for an axis that has those extents at those sizes."""
    own, first = extents[0]
    if all(extent == first for _, extent in extents):
        return str(first)
    for size, n in own.items():
        if all(extent == at[size] * (first // n) for at, extent in extents):
            return f"{size}*{first // n}".removesuffix("*1")
        for by in range(2, 1025):
            if all(extent == -(at[size] // -by) for at, extent in extents):
                return f"{size}/{by}"
    raise BadInput(f"an axis of '{name}' is no multiple or part of one free size")


def save(
    path: str | os.PathLike[str],
    name: str,
    reference: Function,
    call: NamedArguments,
    free: Mapping[str, str],
    fixed: Sequence[str],
    named: Mapping[str, Sequence[int]],
) -> None:
    dims, own = dims_of(call, free, fixed)
    for size in named.keys() - own.keys():
        raise BadInput(f"unknown keyword '{size}'; it is no free size")
    traces: dict[str, tuple[Sizes, Traced, dict[str, Any]]] = {}
    for sizes, is_named in _all_sizes(own, named):
        suffix = "".join(f" {size.lower()}={extent}" for size, extent in sizes.items())
        try:
            if suffix not in traces:
                traces[suffix] = sizes, *_traced(reference, _resized(call, dims, sizes))
        except Exception:
            if is_named:  # Any other is a size that the reference rejects.
                raise

    _, first, outputs = next(iter(traces.values()))
    # What else the formula reads at every size, such as a module's weights, goes to the kernel too.
    inputs = call.tensors | {
        key: x
        for key, x in first.tensors.items()
        if key not in call.tensors | outputs
        and all(key in t.tensors and same_bits(x, t.tensors[key]) for _, t, _ in traces.values())
    }
    lines = [f"operation {name}"]
    lines += [f"size {size.lower()} {extent} 1" for size, extent in own.items()]
    for key, x in inputs.items():
        role = "input" if key in dims and key not in fixed else "fixed"
        shape = " ".join(dims.get(key, map(str, x.shape))).lower()
        lines.append(f"{role} {key} {TYPES[x.dtype]} given {shape}")
    for key, y in outputs.items():
        axes = [[(at, ys[key].shape[i]) for at, _, ys in traces.values()] for i in range(y.ndim)]
        shape = " ".join(_dim_of(key, extents) for extents in axes).lower()
        lines.append(f"output {key} {TYPES[y.dtype]} given {shape}")
    reals = [x.dtype for x in inputs.values() if x.dtype in REALS]
    lines.append(f"dtype {REALS[reals[0]] if reals else 'fp32'}")

    metadata, tensors = {"operation": "\n".join(lines)}, dict(inputs)
    for suffix, (_, traced, _) in traces.items():
        metadata[f"formula{suffix}"] = traced.formula
        others = traced.tensors.keys() - inputs.keys() - outputs.keys()
        tensors |= {key + suffix: traced.tensors[key] for key in others}
    loan = BorrowedArrays({key: x.detach().cpu().contiguous() for key, x in tensors.items()})
    _core.save_operation(os.fspath(path), loan.memories, metadata)
