"""Sorting, top-k, and the places of extremes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from .indices import Index, Lookup, Place, along, axes_in, with_index
from .operators import RULES, Site, translates
from .reductions import largest, reduced, smallest, with_dims
from .steps import Step, all_of, number, step, unused_axis, where
from .symbolic import Symbolic


@dataclass
class Selection:
    """The first `count` elements of `x` along `dim`, in order. Places have the rank of `x`."""

    x: Symbolic
    dim: int
    count: int
    descending: bool
    is_stable: bool  # Equal elements keep their order.
    # The kernel's own indices, where it returns them. All that follows then uses its choice.
    chosen: Symbolic | None = None

    def _ranked(self, place: Place, rank: Index) -> tuple[Step, Step]:
        """The index and the key of the element of that rank, by their exact values."""
        extent = self.x.shape[self.dim]
        axis = self.x.axis_for(place, self.dim, axes_in(place))
        keys = self._key(self.x.at(with_index(place, self.dim, along(axis))))
        if extent == 1:
            return number(0), keys
        order = step("order", keys, axis, whole=True)
        index = step("gather", order, axis, rank.clamped(extent).step())
        return index, step("gather", keys, axis, index)

    def _key(self, value: Step) -> Step:
        return value if self.descending else -value

    def _neighbours(self, place: Place) -> list[tuple[Step, Step]]:
        """Whether there is one, and its key: before and after."""
        ranks = (place[self.dim] - 1, place[self.dim] + 1)
        return [(r.is_within(self.x.shape[self.dim]), self._ranked(place, r)[1]) for r in ranks]

    def value(self, place: Place) -> Step:
        """A neighbour that overtakes it takes its rank."""
        key = self._ranked(place, place[self.dim])[1]
        (has_before, before), (has_after, after) = self._neighbours(place)
        key = step("maximum", key, where(has_after, after, -torch.inf))
        return self._key(-step("maximum", -key, where(has_before, -before, -torch.inf)))

    def _chosen_at(self, place: Place) -> Step:
        assert self.chosen is not None
        last = self.x.shape[self.dim] - 1
        return step("minimum", step("maximum", self.chosen.at(place), 0), last)

    def index(self, place: Place) -> Step:
        """It could be any, where a neighbour is tied with it or within their errors of it."""
        if self.chosen is not None:
            return self._chosen_at(place)
        index, key = self._ranked(place, place[self.dim])
        (has_before, before), (has_after, after) = self._neighbours(place)
        doubt = number(0)
        for exists, apart in (
            (has_before, step("less", key, before)),
            (has_after, step("less", after, key)),
        ):
            # apart * (1 - apart) is zero, with the comparison's doubt.
            doubt = doubt + where(exists, (1 - apart) * (apart if self.is_stable else 1), 0)
        return step("ranked", index, doubt * self.x.shape[self.dim])

    def judged_index(self, place: Place) -> Step:
        """The kernel's, if it alone names an element of that rank; else the exact one."""
        index, key = self._ranked(place, place[self.dim])
        chosen = self._chosen_at(place)
        lookup = Lookup(chosen, self.x.shape[self.dim], axes_in(place), False)
        own = self._key(self.x.at(with_index(place, self.dim, Index(0, {lookup: 1}))))
        ranks = unused_axis(self.count, axes_in(place))
        others = self._chosen_at(with_index(place, self.dim, along(ranks)))
        is_alone = step("equal", step("sum", step("equal", others, chosen), ranks), 1)
        is_tied = step("equal", own, key)
        fits = all_of([is_tied * (1 - is_tied) if self.is_stable else is_tied, is_alone])
        return where(fits, chosen, index)

    def results(self, site: Site) -> tuple[Symbolic, Symbolic]:
        indices = self.tensor(site.shape, torch.int64, self.index)
        indices.selection = self
        return self.tensor(site.shape, self.x.dtype, lambda at: site.named(self.value(at))), indices

    def tensor(self, shape: tuple[int, ...], dtype: Any, at: Callable[[Place], Step]) -> Symbolic:
        return Symbolic(shape, dtype, lambda p: at(with_dims(p, [self.dim], self.x.rank)), True)

    def judged(self, chosen: Symbolic) -> Symbolic:
        shape = (*self.x.shape[: self.dim], self.count, *self.x.shape[self.dim + 1 :])
        self.chosen = chosen.reshaped(shape)
        result = self.tensor(chosen.shape, chosen.dtype, self.judged_index)
        result.is_logarithm = True  # An index of 0 is held as closely as any other.
        return result


@translates("topk")
def _top(site: Site, x: Symbolic, count: int, dim: int, descending: bool, is_sorted: bool) -> Any:
    if not is_sorted and count > 1:
        site.refuse(" with sorted=False, whose order is not defined")
    return Selection(x, dim % x.rank, count, descending, False).results(site)


@translates("sort")
def _sort(site: Site, x: Symbolic, dim: int, descending: bool, stable: Any = False) -> Any:
    return Selection(x, dim % x.rank, x.shape[dim], descending, bool(stable)).results(site)


@translates("argmax", "argmin")
def _place_of_extreme(site: Site, x: Symbolic, dim: int | None, _: bool) -> Symbolic:
    if dim is None:
        flat = x.reshaped([torch.Size(x.shape).numel()])
        selection = Selection(flat, 0, 1, site.inner == "argmax", True)
        result = Symbolic(site.shape, site.dtype, lambda _: selection.index((Index(),)), True)
        return result
    return Selection(x, dim % x.rank, 1, site.inner == "argmax", True).results(site)[1]


@translates("max", "min")
def _extreme(site: Site, x: Symbolic, dim: Any = None, _: bool = False) -> Any:
    is_max = site.inner == "max"
    if isinstance(dim, Symbolic):
        return RULES["maximum" if is_max else "minimum"](site, x, dim)
    values = reduced(site, x, dim, largest if is_max else smallest, rounds=False)
    if dim is None:
        return values
    return values, Selection(x, dim % x.rank, 1, is_max, True).results(site)[1]
