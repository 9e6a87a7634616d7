"""A tensor as a function from a place to the step that gives its element there.

The oracle's values line up by shared axes and are never reshaped. So a view changes the place that
is asked for, and that is handed down to the inputs.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from .indices import (
    Index,
    Lookup,
    Place,
    along,
    axes_in,
    offset_of,
    place_of,
    row_major_strides,
    with_index,
)
from .steps import Axis, Step, all_of, number, step, unused_axis, where

Element = Callable[[Place], Step]


@dataclass(eq=False)
class Symbolic:
    shape: tuple[int, ...]
    dtype: Any
    element: Element
    # It has a sum in it, and is computed once and gathered from where it would be repeated.
    is_costly: bool = False
    # Dimensions that `element` must be given as whole axes.
    needs_axes: tuple[int, ...] = ()
    is_logarithm: bool = False
    selection: Any = None  # Whose indices it is.
    # The real tensor, if it holds integers that no rounding has touched.
    known: Any = None
    _made: dict[Place, Step] = field(default_factory=dict, init=False)

    @property
    def rank(self) -> int:
        return len(self.shape)

    def at(self, place: Sequence[Index]) -> Step:
        """Dimensions are broadcast, by NumPy's rules."""
        own = place[len(place) - self.rank :]
        own = tuple(i if n > 1 else Index() for i, n in zip(own, self.shape, strict=True))
        if own not in self._made:
            self._made[own] = self._gathered(own, self._dims_to_gather(own))
        return self._made[own]

    def _dims_to_gather(self, place: Place) -> list[int]:
        def is_whole_axis(dim: int) -> bool:
            axis, others = place[dim].axis(), axes_in(place[:dim] + place[dim + 1 :])
            return axis is not None and axis.extent == self.shape[dim] and axis not in others

        repeats = math.prod(axis.extent for axis in axes_in(place)) > math.prod(self.shape)
        return [
            dim
            for dim, index in enumerate(place)
            if self.shape[dim] > 1
            and not is_whole_axis(dim)
            and (dim in self.needs_axes or (self.is_costly and (index.divides or repeats)))
        ]

    def _gathered(self, place: Place, dims: list[int]) -> Step:
        if not dims:
            return self.element(place)
        whole = place
        words: list[Axis | Step] = []
        for dim in dims:
            axis = unused_axis(self.shape[dim], axes_in(whole + place))
            whole = with_index(whole, dim, along(axis))
            words += [axis, place[dim].step()]
        return step("gather", self.at(whole), *words)

    def axis_for(self, place: Place, dim: int, used: Iterable[Axis] = ()) -> Axis:
        """One to run along `dim`: that on which it is already computed, so errors stay shared."""
        rest = with_index(place, dim, Index())
        taken = axes_in(rest) | set(used)
        for made in self._made:
            axis = made[dim].axis()
            is_free = axis is not None and axis.extent == self.shape[dim] and axis not in taken
            if axis is not None and is_free and with_index(made, dim, Index()) == rest:
                return axis
        return unused_axis(self.shape[dim], taken)

    def moved(self, shape: Sequence[int], source: Callable[[Place], Sequence[Index]]) -> Symbolic:
        """With the element from `source(place)` at each place."""
        return Moved(
            tuple(shape),
            self.dtype,
            lambda place: self.at(source(place)),
            self.is_costly,
            is_logarithm=self.is_logarithm,
        )

    def reshaped(self, shape: Sequence[int]) -> Symbolic:
        if tuple(shape) == self.shape:
            return self
        strides = row_major_strides(shape)
        return self.moved(shape, lambda place: place_of(offset_of(place, strides), self.shape))


class Moved(Symbolic):
    """It computes nothing, and its place may yet simplify."""

    def _dims_to_gather(self, place: Place) -> list[int]:
        return []


def derived(like: Any, element: Element, *operands: Any) -> Symbolic:
    """With the shape and type of `like`."""
    is_costly = any(each.is_costly for each in operands if isinstance(each, Symbolic))
    return Symbolic(tuple(like.shape), like.dtype, element, is_costly)


def costly(like: Any, element: Element) -> Symbolic:
    return Symbolic(tuple(like.shape), like.dtype, element, True)


def value_at(operand: Symbolic | float, place: Sequence[Index]) -> Step:
    return operand.at(place) if isinstance(operand, Symbolic) else number(operand)


def stored(name: str, shape: Sequence[int], dtype: Any) -> Symbolic:
    """A row-major tensor of the problem."""
    strides, whole = row_major_strides(shape), not dtype.is_floating_point

    def read(offset: Index) -> Step:
        words = [word for a, n in offset.terms.items() if isinstance(a, Axis) for word in (a, n)]
        text = [word if isinstance(word, Axis) else str(word) for word in words]
        return step("read", name, str(offset.constant), *text, whole=whole)

    def is_strided(index: Index) -> bool:
        return all(isinstance(atom, Axis) for atom in index.terms)

    def element(place: Place) -> Step:
        if is_strided(offset := offset_of(place, strides)):
            return read(offset)
        direct = place
        words: list[Axis | Step] = []
        for dim, index in enumerate(place):
            if not is_strided(index):
                axis = unused_axis(shape[dim], axes_in(direct + place))
                direct = with_index(direct, dim, along(axis))
                words += [axis, index.step()]
        return step("gather", read(offset_of(direct, strides)), *words)

    return Symbolic(tuple(shape), dtype, element)


def looked_up(x: Symbolic, place: Place, indices: dict[int, Step], outer: Place) -> Step:
    """`x` at `place`, but where steps at `outer` give the indices of some dimensions.

    An index that may be in doubt is compared with every position, so that either side passes.
    """
    matches, axes = [], []
    for dim, value in indices.items():
        if value.whole:
            lookup = Lookup(value, x.shape[dim], axes_in(outer), any(i.divides for i in outer))
            place = with_index(place, dim, Index(0, {lookup: 1}))
        else:
            axes.append(unused_axis(x.shape[dim], axes_in(place + outer)))
            place = with_index(place, dim, along(axes[-1]))
            matches.append(step("equal", place[dim].step(), value))
    result = where(all_of(matches), x.at(place), 0)
    for axis in axes:
        result = step("sum", result, axis)
    return step("nearest", result) if axes and not x.dtype.is_floating_point else result
