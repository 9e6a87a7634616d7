"""Whole-number arithmetic on positions, simplified so that views which undo each other cancel."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from .steps import Axis, Step, number, step


@dataclass(frozen=True)
class Division:
    """The quotient of `of` by `by`, rounded down, or the remainder."""

    of: Index
    by: int
    is_remainder: bool


@dataclass(frozen=True)
class Lookup:
    """An index that a step computes, from 0 to `extent` - 1."""

    value: Step
    extent: int
    axes: frozenset[Axis]
    divides: bool


Atom = Axis | Division | Lookup


def _range_of(atom: Atom) -> tuple[int, int]:
    if not isinstance(atom, Division):
        return 0, atom.extent - 1
    if atom.is_remainder:
        return 0, atom.by - 1
    return atom.of.lowest // atom.by, atom.of.highest // atom.by


def _step_of(atom: Atom) -> Step:
    if isinstance(atom, Axis):
        return step("position", atom)
    if isinstance(atom, Lookup):
        return atom.value
    quotient = step("quotient", atom.of.step(), atom.by)
    return atom.of.step() - quotient * atom.by if atom.is_remainder else quotient


class Index:
    """A constant, plus a multiple of each of some atoms."""

    def __init__(self, constant: int = 0, terms: dict[Atom, int] | None = None) -> None:
        self.constant = constant
        self.terms = {atom: times for atom, times in (terms or {}).items() if times}
        ends = [[times * end for end in _range_of(atom)] for atom, times in self.terms.items()]
        self.lowest: int = constant + sum(map(min, ends))
        self.highest: int = constant + sum(map(max, ends))
        self.axes: frozenset[Axis] = frozenset().union(
            *(
                {a} if isinstance(a, Axis) else a.of.axes if isinstance(a, Division) else a.axes
                for a in self.terms
            )
        )
        self.divides: bool = any(
            isinstance(atom, Division) or (isinstance(atom, Lookup) and atom.divides)
            for atom in self.terms
        )
        self._key = constant, frozenset(self.terms.items())

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Index) and self._key == other._key

    def __add__(self, other: Index | int) -> Index:
        if isinstance(other, int):
            return Index(self.constant + other, self.terms)
        terms = dict(self.terms)
        for atom, times in other.terms.items():
            terms[atom] = terms.get(atom, 0) + times
        return _rejoined(self.constant + other.constant, terms)

    def __sub__(self, other: Index | int) -> Index:
        return self + other * -1

    def __mul__(self, factor: int) -> Index:
        return Index(self.constant * factor, {a: n * factor for a, n in self.terms.items()})

    def __divmod__(self, by: int) -> tuple[Index, Index]:
        whole = Index(0, {atom: n // by for atom, n in self.terms.items() if n % by == 0})
        rest = Index(self.constant, {atom: n for atom, n in self.terms.items() if n % by})
        shift = rest.lowest // by
        whole, rest = whole + shift, rest - shift * by
        if rest.highest < by:
            return whole, rest
        # Terms too small to reach a common factor of the others take no part in the quotient.
        for factor in sorted({math.gcd(n, by) for n in rest.terms.values()} - {1}, reverse=True):
            coarse, fine = divmod(rest, factor)
            if set(fine.terms) | set(coarse.terms) <= set(rest.terms):
                quotient, remainder = divmod(coarse, by // factor)
                return whole + quotient, remainder * factor + fine
        quotient, remainder = (Index(0, {Division(rest, by, which): 1}) for which in (False, True))
        return whole + quotient, remainder

    def __floordiv__(self, by: int) -> Index:
        return divmod(self, by)[0]

    def axis(self) -> Axis | None:
        """The one that it is, if it is no more."""
        for atom in self.terms:
            if isinstance(atom, Axis) and self == along(atom):
                return atom
        return None

    def step(self) -> Step:
        parts = [_step_of(atom) * times for atom, times in self.terms.items()]
        if self.constant or not parts:
            parts.append(number(self.constant))
        return sum(parts[1:], parts[0])

    def is_within(self, extent: int) -> Step:
        """1 from 0 to `extent` - 1, and otherwise 0."""
        if self.highest < 0 or self.lowest >= extent:
            return number(0)
        below = step("less", self.step(), extent) if self.highest >= extent else number(1)
        return step("less", -1, self.step()) * below if self.lowest < 0 else below

    def clamped(self, extent: int) -> Index:
        if self.lowest >= 0 and self.highest < extent:
            return self
        if self.highest <= 0 or self.lowest >= extent - 1 or extent == 1:
            return Index(0 if self.highest <= 0 else extent - 1)
        value = step("minimum", step("maximum", self.step(), 0), extent - 1)
        return Index(0, {Lookup(value, extent, self.axes, self.divides): 1})


Place = tuple[Index, ...]  # One for each dimension of a tensor.


def _rejoined(constant: int, terms: dict[Atom, int]) -> Index:
    """With x in place of n (x // n) + x % n."""
    for atom, times in terms.items():
        if isinstance(atom, Division) and atom.is_remainder and times:
            quotient = Division(atom.of, atom.by, False)
            if terms.get(quotient) == times * atom.by:
                return Index(constant, terms | {atom: 0, quotient: 0}) + atom.of * times
    return Index(constant, terms)


def along(axis: Axis) -> Index:
    return Index(0, {axis: 1} if axis.extent > 1 else {})


def axes_in(place: Iterable[Index]) -> frozenset[Axis]:
    return frozenset().union(*(index.axes for index in place))


def row_major_strides(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[dim + 1 :]) for dim in range(len(shape))]


def offset_of(place: Sequence[Index], strides: Sequence[int]) -> Index:
    return sum((index * stride for index, stride in zip(place, strides, strict=True)), Index())


def place_of(offset: Index, shape: Sequence[int], strides: Sequence[int] | None = None) -> Place:
    """In a tensor that has no gaps, and is row-major unless it has these strides."""
    strides = row_major_strides(shape) if strides is None else strides
    place = [Index()] * len(shape)
    dims = sorted((dim for dim in range(len(shape)) if shape[dim] > 1), key=strides.__getitem__)
    for dim in dims[:-1]:
        offset, place[dim] = divmod(offset, shape[dim])
    for dim in dims[-1:]:
        place[dim] = offset
    return tuple(place)


def with_index(place: Place, dim: int, index: Index) -> Place:
    return (*place[:dim], index, *place[dim + 1 :])
