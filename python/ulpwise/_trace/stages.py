"""Cuts a long reference into stages, by putting some of its tensors in stores.

In one formula, a tensor that is wanted along other axes is computed again along those, with all
that leads to it. From a store it is only viewed, so time is linear in the operators.
"""

import collections
import graphlib
import math
from collections.abc import Iterator, Sequence

from .indices import Index, along, offset_of, row_major_strides
from .steps import Axis, Step, Store, step
from .symbolic import Symbolic, in_memory, whole_axes, window_of

# A reference is left whole up to these, since only one stage can be searched for a cause.
MOST_DEPTH, MOST_PARTS = 40, 32
# In operators. A stage ends past the first of these where its result is no larger than what it
# reads, and past the second anyway.
USUAL_STAGE, LONGEST_STAGE = 6, 12


def _in_order(outputs: Sequence[Symbolic]) -> list[Symbolic]:
    graph: dict[Symbolic, Sequence[Symbolic]] = {}
    pending = list(outputs)
    while pending:
        if (tensor := pending.pop()) not in graph:
            graph[tensor] = tensor.operands
            pending += tensor.operands
    return list(graphlib.TopologicalSorter(graph).static_order())


def _is_long(tensors: list[Symbolic]) -> bool:
    depths: dict[Symbolic, int] = {}
    for tensor in tensors:
        depths[tensor] = max((depths[each] for each in tensor.operands), default=0) + bool(
            tensor.name
        )
    return max(depths.values()) > MOST_DEPTH or any(len(x.parts) > MOST_PARTS for x in tensors)


def _can_be_stored(tensor: Symbolic) -> bool:
    """An index stays a step, which shows that it is whole. A constant is cheaper as one."""
    is_computed = bool(tensor.name and tensor.operands)
    return is_computed and tensor.dtype.is_floating_point and 0 not in tensor.shape


def _strides_of(tensor: Symbolic) -> Sequence[int]:
    return tensor.strides or row_major_strides(tensor.shape)


def _parts_of(tensor: Symbolic) -> Iterator[tuple[Symbolic, int, Sequence[int]]]:
    """The last first. A loop of writes into one tensor becomes as many writes to one store."""
    while True:
        first, *later = tensor.parts
        yield from reversed(later)
        if not _is_written_over(first[0], tensor) or first[0].view is not None:
            yield first
            return
        tensor = first[0]


def _is_written_over(part: Symbolic, whole: Symbolic) -> bool:
    return (
        bool(part.parts and whole.parts)
        and part is whole.parts[0][0]
        and whole.strides is not None
        and ((part.shape, _strides_of(part)) == (whole.shape, whole.strides))
    )


def _store(tensor: Symbolic) -> None:
    def write(at: Symbolic, offset: int, strides: Sequence[int]) -> tuple[Step, list[Axis | str]]:
        place = [along(axis) for axis in whole_axes(at.shape)]
        value = at.computed_at(place) if at is tensor else at.at(place)
        return value, window_of(offset_of(place, strides) + offset)

    def writes() -> list[tuple[Step, list[Axis | str]]]:
        parts = [*_parts_of(tensor)][::-1] if tensor.parts else [(tensor, 0, _strides_of(tensor))]
        return [write(*part) for part in parts if 0 not in part[0].shape]

    def read(offset: Index) -> Step:
        return step("name", step("view", store, *window_of(offset)), tensor.name)

    store = Store(math.prod(tensor.shape), writes)
    tensor.view = in_memory(read, tensor.shape, _strides_of(tensor), tensor.dtype)


def cut_into_stages(outputs: Sequence[Symbolic]) -> None:
    tensors = _in_order(outputs)
    if _is_long(tensors):
        _choose_stores(tensors, outputs)
        return
    products: dict[Symbolic, int] = {}
    for tensor in tensors:
        products[tensor] = (
            max((products[x] for x in tensor.operands), default=0) + tensor.is_product
        )
        tensor.is_computed_once = products[tensor] > 1 and _can_be_stored(tensor)


def _choose_stores(tensors: list[Symbolic], outputs: Sequence[Symbolic]) -> None:
    # For each tensor, the nearest that lead to it and that could be stored.
    sources: dict[Symbolic, set[Symbolic]] = {}
    readers: dict[Symbolic, list[Symbolic]] = collections.defaultdict(list)
    behind: dict[Symbolic, set[Symbolic]] = {}
    for tensor in tensors:
        behind[tensor] = set().union(*(sources[each] for each in tensor.operands))
        sources[tensor] = {tensor} if _can_be_stored(tensor) else behind[tensor]
        for source in behind[tensor] if _can_be_stored(tensor) else ():
            readers[source].append(tensor)
    returned = collections.Counter(source for each in outputs for source in sources[each])

    depths: dict[Symbolic, int] = {}
    for tensor in filter(_can_be_stored, tensors):
        depth = 1 + max((depths[source] for source in behind[tensor]), default=0)
        uses = len(readers[tensor]) + returned[tensor]
        is_small = math.prod(tensor.shape) <= max(math.prod(x.shape) for x in tensor.operands)
        if tensor.parts:
            is_cut = uses > 1 or not any(_is_written_over(tensor, x) for x in readers[tensor])
        else:
            is_long = depth >= (USUAL_STAGE if is_small else LONGEST_STAGE)
            is_cut = uses > 1 or (is_long and not returned[tensor])
        if is_cut and tensor.view is None:
            _store(tensor)
        depths[tensor] = 0 if is_cut or tensor.parts else depth
