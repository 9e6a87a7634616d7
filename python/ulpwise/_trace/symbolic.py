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
    # The rest serve to cut a long reference into stages.
    operands: Sequence[Symbolic] = ()
    name: str = ""  # Of the operator that computed it. One that only moves elements has none.
    # If it is made of others: their places in memory that has `strides`, later ones on top.
    parts: Sequence[tuple[Symbolic, int, Sequence[int]]] = ()
    strides: Sequence[int] | None = None
    view: Symbolic | None = None  # Of the store that holds it.
    is_product: bool = False  # Of matrices.
    # Wanted along other axes, it is gathered. Computed again it would get errors of its own.
    is_computed_once: bool = False
    _first: Place | None = field(default=None, init=False)
    _made: dict[Place, Step] = field(default_factory=dict, init=False)

    @property
    def rank(self) -> int:
        return len(self.shape)

    def at(self, place: Sequence[Index]) -> Step:
        """Dimensions are broadcast, by NumPy's rules."""
        return self.computed_at(place) if self.view is None else self.view.at(place)

    def computed_at(self, place: Sequence[Index]) -> Step:
        own = place[len(place) - self.rank :]
        own = tuple(i if n > 1 else Index() for i, n in zip(own, self.shape, strict=True))
        if own not in self._made:
            self._made[own] = self._once(own) if self.is_computed_once else self._anew(own)
        return self._made[own]

    def _anew(self, place: Place) -> Step:
        return self._gathered(place, self._dims_to_gather(place))

    def _once(self, place: Place) -> Step:
        if self._first is None:
            is_whole = all(self._is_whole_axis(place, dim) for dim in range(self.rank))
            self._first = place if is_whole else tuple(map(along, whole_axes(self.shape)))
            self._made[self._first] = self.element(self._first)
        words: list[Axis | Step] = []
        for first, index in zip(self._first, place, strict=True):
            if first != index and (axis := first.axis()):
                words += [axis, index.step()]
        return step("gather", self._made[self._first], *words) if words else self._made[place]

    def _is_whole_axis(self, place: Place, dim: int) -> bool:
        axis, others = place[dim].axis(), axes_in(place[:dim] + place[dim + 1 :])
        is_own = axis is not None and axis.extent == self.shape[dim] and axis not in others
        return is_own or self.shape[dim] == 1

    def _dims_to_gather(self, place: Place) -> list[int]:
        repeats = math.prod(axis.extent for axis in axes_in(place)) > math.prod(self.shape)
        return [
            dim
            for dim, index in enumerate(place)
            if not self._is_whole_axis(place, dim)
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
        return step("gather", self.computed_at(whole), *words)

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
            operands=[self],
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
    tensors = [each for each in operands if isinstance(each, Symbolic)]
    is_costly = any(each.is_costly for each in tensors)
    return Symbolic(tuple(like.shape), like.dtype, element, is_costly, operands=tensors)


def costly(like: Any, element: Element) -> Symbolic:
    return Symbolic(tuple(like.shape), like.dtype, element, True)


def product(like: Any, element: Element) -> Symbolic:
    return Symbolic(tuple(like.shape), like.dtype, element, True, is_product=True)


def value_at(operand: Symbolic | float, place: Sequence[Index]) -> Step:
    return operand.at(place) if isinstance(operand, Symbolic) else number(operand)


def window_of(offset: Index) -> list[Axis | str]:
    """The words for the elements at an offset that is a sum of axes times strides."""
    words: list[Axis | str] = [str(offset.constant)]
    for axis, stride in offset.terms.items():
        words += [axis, str(stride)] if isinstance(axis, Axis) else []
    return words


def stored(name: str, shape: Sequence[int], dtype: Any) -> Symbolic:
    """A row-major tensor of the problem."""
    whole = not dtype.is_floating_point

    def read(offset: Index) -> Step:
        if 0 in shape:
            return number(0)  # It is only ever summed over.
        return step("read", name, *window_of(offset), whole=whole)

    return in_memory(read, shape, row_major_strides(shape), dtype)


def in_memory(
    read: Callable[[Index], Step], shape: Sequence[int], strides: Sequence[int], dtype: Any
) -> Symbolic:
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


def whole_axes(shape: Sequence[int]) -> list[Axis]:
    axes: list[Axis] = []
    for extent in shape:
        axes.append(unused_axis(extent, axes))
    return axes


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
