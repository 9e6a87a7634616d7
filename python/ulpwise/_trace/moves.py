"""Operators that move elements: joining, padding, gathering and scattering."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from .indices import Index, Place, along, axes_in, place_of, row_major_strides, with_index
from .operators import RULES, TYPES, Site, kept_in, translates
from .steps import Axis, Step, all_of, number, step, unused_axis, where
from .symbolic import Symbolic, costly, derived, looked_up, value_at


@translates("cat")
def _join(site: Site, parts: list[Symbolic], dim: int) -> Symbolic:
    dim %= len(site.shape)
    parts = [part for part in parts if 0 not in part.shape]

    def joined(parts: list[Symbolic], place: Place) -> Step:
        if len(parts) == 1:
            return parts[0].at(with_index(place, dim, place[dim].clamped(parts[0].shape[dim])))
        # In halves, so that many parts do not make a deep formula.
        first, second = parts[: len(parts) // 2], parts[len(parts) // 2 :]
        border = sum(part.shape[dim] for part in first)
        later = with_index(place, dim, place[dim] - border)
        if place[dim].highest < border or place[dim].lowest >= border:
            return joined(first, place) if place[dim].highest < border else joined(second, later)
        is_first = step("less", place[dim].step(), border)
        return where(is_first, joined(first, place), joined(second, later))

    result, strides = (
        derived(site, lambda at: joined(parts, at), *parts),
        row_major_strides(site.shape),
    )
    starts = itertools.accumulate((part.shape[dim] * strides[dim] for part in parts), initial=0)
    result.parts = [(part, start, strides) for part, start in zip(parts, starts, strict=False)]
    return result


def padded_at(x: Symbolic, place: Sequence[Index], outside: Step) -> Step:
    pairs = list(zip(place, x.shape, strict=True))
    is_inside = all_of(index.is_within(extent) for index, extent in pairs)
    return where(is_inside, x.at([index.clamped(extent) for index, extent in pairs]), outside)


@translates("constant_pad_nd")
def _pad(site: Site, x: Symbolic, amounts: list[int], value: float) -> Symbolic:
    before = [*amounts[::2], *[0] * x.rank][: x.rank][::-1]
    outside = kept_in(number(value), site.dtype) if value else number(0)

    def element(place: Place) -> Step:
        return padded_at(x, [i - n for i, n in zip(place, before, strict=True)], outside)

    return derived(site, element, x)


@translates("flip")
def _flip(site: Site, x: Symbolic, dims: list[int]) -> Symbolic:
    flipped = {dim % x.rank for dim in dims if x.rank}
    return x.moved(
        x.shape,
        lambda place: [
            i * -1 + (x.shape[d] - 1) if d in flipped else i for d, i in enumerate(place)
        ],
    )


@translates("repeat")
def _repeat(site: Site, x: Symbolic, _: list[int]) -> Symbolic:
    def source(place: Place) -> list[Index]:
        own = place[len(place) - x.rank :]
        return [divmod(index, extent)[1] for index, extent in zip(own, x.shape, strict=True)]

    return x.moved(site.shape, source)


@translates("gather")
def _gather(site: Site, x: Symbolic, dim: int, index: Symbolic, **_: Any) -> Symbolic:
    dim %= x.rank
    result = derived(site, lambda at: looked_up(x, at, {dim: index.at(at)}, at), x, index)
    result.is_logarithm = x.is_logarithm
    return result


def _from_the_end(index: Symbolic, place: Sequence[Index], extent: int) -> Step:
    value = index.at(place)
    if index.known is not None and not (index.known < 0).any():
        return value
    return where(step("less", value, 0), value + extent, value) if value.whole else value


@dataclass
class Writers:
    """Those along `axis` write to a place if their `index` is its `target`, and the rest `fits`."""

    axis: Axis
    source: Place
    index: Step
    target: Index
    fits: Step

    def hits(self) -> Step:
        return all_of([self.fits, step("equal", self.index, self.target.step())])

    def total(self, terms: Step) -> Step:
        """An index in doubt is compared with every place, so that either side passes."""
        to = self.target.axis()
        if to is None or not (self.index.whole and self.fits.whole):
            return step("sum", where(self.hits(), terms, 0), self.axis)
        return step("scatter-add", terms, where(self.fits, self.index, -1), self.axis, to)


class _Indexing:
    """NumPy's x[indices]: the indices are broadcast together, and stand for their dimensions."""

    def __init__(self, site: Site, x: Symbolic, indices: list[Symbolic | None]) -> None:
        self.x = x
        self.indices = {dim: index for dim, index in enumerate(indices) if index is not None}
        if any(index.dtype in (torch.bool, torch.uint8) for index in self.indices.values()):
            site.refuse(" by a mask that depends on the data")
        self.shape = tuple(torch.broadcast_shapes(*(i.shape for i in self.indices.values())))
        dims = list(self.indices)
        self.first = dims[0] if dims[-1] - dims[0] < len(dims) else 0

    def steps(self, among_indices: Place) -> dict[int, Step]:
        items = self.indices.items()
        return {d: _from_the_end(index, among_indices, self.x.shape[d]) for d, index in items}

    def read(self, place: Place) -> Step:
        among = place[self.first : self.first + len(self.shape)]
        rest = iter(place[: self.first] + place[self.first + len(self.shape) :])
        own = tuple(Index() if dim in self.indices else next(rest) for dim in range(self.x.rank))
        return looked_up(self.x, own, self.steps(among), among + own)

    def writers(self, place: Place) -> Writers:
        axis = unused_axis(torch.Size(self.shape).numel(), axes_in(place))
        among = place_of(along(axis), self.shape)
        (first, index), *others = self.steps(among).items()
        fits = all_of(step("equal", at, place[dim].step()) for dim, at in others)
        rest = tuple(index for dim, index in enumerate(place) if dim not in self.indices)
        source = rest[: self.first] + among + rest[self.first :]
        return Writers(axis, source, index, place[first], fits)


@translates("index", "_unsafe_index")
def _index(site: Site, x: Symbolic, indices: list[Symbolic | None]) -> Symbolic:
    result = derived(site, _Indexing(site, x, indices).read, x, *indices)
    result.is_logarithm = x.is_logarithm
    return result


RULES["embedding"] = lambda site, table, index, *_: _index(site, table, [index])
RULES["index_select"] = lambda site, x, dim, index: _index(
    site, x, [*[None] * (dim % x.rank), index.reshaped(index.shape or (1,))]
)


def added_in_place(site: Site, total: Step, magnitude: Step, count: Step) -> Step:
    """The sum of `count` terms that are added one by one to an element of the result."""
    if site.dtype in (torch.float16, torch.bfloat16):
        return step("added-in", total, magnitude, count, TYPES[site.dtype])
    return total


def _scattered(
    site: Site, x: Any, values: Any, writers_of: Callable[[Place], Writers], dim: int, adds: bool
) -> Symbolic:
    def element(place: Place) -> Step:
        writers, before = writers_of(place), value_at(x, place)
        written, count = value_at(values, writers.source), writers.total(number(1))
        if not isinstance(values, Symbolic):
            written = kept_in(written, site.dtype)
        total = writers.total(written)
        if not adds:
            if (hits := writers.hits()).whole:
                # Of several that write to one place any may win, and all lie between the extremes.
                top, low = (
                    step("max", where(hits, v, -torch.inf), writers.axis)
                    for v in (written, -written)
                )
                total = where(step("less", 1, count), step("loose", top, top + low), total)
            return site.named(where(step("less", 0.5, count), total, before))
        magnitude = writers.total(step("abs", written))
        if before is not number(0):
            total, magnitude, count = before + total, step("abs", before) + magnitude, count + 1
        return site.result(added_in_place(site, total, magnitude, count))

    result = costly(site, element)
    result.needs_axes = (dim,)
    return result


@translates("index_put", "_unsafe_index_put", "_index_put_impl")
def _put(site: Site, x: Symbolic, indices: Any, values: Symbolic, adds: bool, *_: Any) -> Symbolic:
    mask = indices[0]
    if len(indices) == 1 and mask.dtype == torch.bool and values.rank == 0 and not adds:
        return derived(
            site, lambda at: where(mask.at(at[: mask.rank]), values.at(at), x.at(at)), x, mask
        )
    indexing = _Indexing(site, x, indices)
    return _scattered(site, x, values, indexing.writers, next(iter(indexing.indices)), adds)


@translates("scatter", "scatter_add")
def _scatter(
    site: Site, x: Symbolic, dim: int, index: Symbolic, values: Any, reduce: str = ""
) -> Symbolic:
    dim %= x.rank
    if reduce not in ("", "add"):
        site.refuse(f" with reduce={reduce}")

    def writers(place: Place) -> Writers:
        axis = unused_axis(index.shape[dim], axes_in(place))
        pairs = list(zip(with_index(place, dim, along(axis)), index.shape, strict=True))
        source = tuple(at.clamped(extent) for at, extent in pairs)
        fits = all_of(at.is_within(extent) for at, extent in pairs)
        return Writers(axis, source, index.at(source), place[dim], fits)

    return _scattered(site, x, values, writers, dim, site.inner == "scatter_add" or reduce == "add")


@translates("embedding_dense_backward")
def _embedding_backward(
    site: Site, dy: Symbolic, index: Symbolic, _: int, padding: int, scales: bool
) -> Symbolic:
    if scales:
        site.refuse(" with scale_grad_by_freq")
    indexing = _Indexing(site, derived(site, dy.at), [index])

    def writers(place: Place) -> Writers:
        found = indexing.writers(place)
        found.fits = where(step("equal", found.index, padding), 0, 1)
        return found

    return _scattered(site, 0, dy, writers, 0, True)
