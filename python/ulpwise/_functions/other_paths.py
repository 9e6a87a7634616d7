"""A kernel that fails on the reference's path is held to the others that it may rightly take."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

from .._trace import AmbiguousElement, TraceOptions, Turns
from .._verdicts.checks import Verdict, as_text
from .expected import Expected
from .observed import Observed, WrongResult
from .self_check import is_as_traced, is_near
from .tie_orders import orders_shown, shuffles
from .values import KEYS, Problem
from .watch import same_bits

MOST_PATHS = 8  # Three conditions, as for the choices of one row.
_MOST_VALUES = 64  # Of one integer.
_SHORTEST_ROW = 32  # A shorter one could stay the same by chance.


class Found(NamedTuple):
    """The path that the kernel is nearest to, and why a failure on it may be no fault."""

    path: Expected
    verdict: Verdict
    excuse: str | None = None


class _Unlisted(Exception):
    """There are too many paths, or one cannot be tried."""


def _turned(variant: TraceOptions, doubt: AmbiguousElement, value: int) -> TraceOptions:
    taken = variant.turns.get(doubt.turn.number, doubt.turn.taken).contiguous().clone()
    taken.view(-1)[doubt.element] = value
    return variant._replace(turns={**variant.turns, doubt.turn.number: taken})


def _by_rows(y: Any) -> Any:
    while y.ndim > 1 and y.shape[-1] < _SHORTEST_ROW:
        y = y.flatten(-2)
    return y.reshape(-1, y.shape[-1] if y.ndim else 1)


def _rising(y: Any) -> Any:
    return y.flatten().double().sort().values.to(y.dtype)


def _off(verdict: Verdict) -> set[str]:
    return {y["name"] for y in verdict.record.get("outputs", []) if y["elements_off"]}


def _contract_in(how: dict[str, Any]) -> dict[str, str]:
    return {key: as_text(how[key]) for key in KEYS if key in how}


def has_other_paths(expected: Expected, how: dict[str, Any]) -> bool:
    return bool(shuffles(expected, 1) or expected.trace.turns(_contract_in(how)).in_doubt)


class Search:
    """`judge` gives the verdict on some calls, for a path."""

    def __init__(
        self,
        seen: Observed,
        forward: bool,
        judge: Callable[[Expected, list[Observed]], Verdict],
        how: dict[str, Any],
    ) -> None:
        self._seen, self._forward, self._how = seen, forward, _contract_in(how)
        self._judge = functools.cache(lambda path: judge(path, [seen]))
        self._traces_left = 4 * MOST_PATHS  # Some turn out to be no whole outcome.

    def of(self, expected: Expected) -> Found:
        if got := self._got(expected):
            orders = orders_shown(expected, got)
            expected = (orders and expected.varied(TraceOptions(orders=orders))) or expected
        if self._judge(expected).outcome != "fail":
            return Found(expected, self._judge(expected))
        turns, nearest = expected.trace.turns(self._how), expected
        try:
            for count, path in enumerate(self._paths(expected, turns, (-1, 0)), 2):
                # Its gradients were not asked for if its result did not fit the first path.
                if count > MOST_PATHS or (path.asked.backward and not self._seen.gradients):
                    raise _Unlisted
                if self._judge(path).outcome != "fail":
                    return Found(path, self._judge(path))
                nearest = min(nearest, path, key=self._distance)
        except _Unlisted:
            if self._may_have_turned(expected, turns):
                site = turns.in_doubt[0].turn.site
                return Found(
                    expected,
                    self._judge(expected),
                    f"it may have taken another path: {site.operator}, at {site.source}, is near "
                    "enough to its threshold to go either way, and not all paths can be tried; "
                    "use inputs further from it, or write the reference with torch.where or a mask",
                )
        return Found(nearest, self._judge(nearest), self._open_order(nearest))

    def _got(self, path: Expected) -> dict[str, Any] | None:
        try:
            return self._seen.outputs(path, self._forward)
        except WrongResult:
            return None

    def _distance(self, path: Expected) -> tuple[bool, float]:
        return self._got(path) is None, self._judge(path).budget_used

    def _paths(self, path: Expected, turns: Turns, after: tuple[int, int]) -> Iterator[Expected]:
        """Those that first leave this one past that place, and are whole outcomes."""
        doubts = turns.in_doubt
        if len(doubts) >= MOST_PATHS:
            raise _Unlisted
        taken = [doubt.taken() for doubt in doubts]
        for i, doubt in enumerate(doubts):
            if doubt.place() <= after:
                continue
            if (values := doubt.others(_MOST_VALUES)) is None:
                raise _Unlisted
            for value in values:
                if not turns.are_one_outcome(doubts[: i + 1], [*taken[:i], value]):
                    continue
                self._traces_left -= 1
                other = path.varied(_turned(path.variant, doubt, value))
                if other is None or other.written != path.written or self._traces_left < 0:
                    raise _Unlisted
                own = other.trace.turns(self._how)
                if own.are_one_outcome(own.in_doubt, [each.taken() for each in own.in_doubt]):
                    yield other
                yield from self._paths(other, own, doubt.place())

    def _may_have_turned(self, path: Expected, turns: Turns) -> bool:
        """Not if it is far off in a row that stays the same with all the doubts true, and false."""
        if (got := self._got(path)) is None:
            return True
        if is_as_traced(got, path, got):
            return False
        if any(doubt.turn.taken.dtype != torch.bool for doubt in turns.in_doubt):
            return True
        ends = []
        for value in (False, True):
            variant = path.variant
            for doubt in turns.in_doubt:
                variant = _turned(variant, doubt, value)
            end = path.varied(variant)
            if end is None or end.trace.steering() != path.trace.steering():
                return True
            ends.append(end.own)
        for name, y in got.items():
            if any(name not in end or end[name].shape != y.shape for end in ends):
                continue
            own = _by_rows(path.own[name])
            # Other rows beside it may change a product's last bits.
            slight = 4 * torch.finfo(own.dtype).eps if own.is_floating_point() else 0
            moved = torch.stack([(_by_rows(end[name]).double() - own.double()) for end in ends])
            stays = moved.abs().amax((0, 2)) <= slight * own.double().abs().amax(1)
            if stays.any() and not is_near(_by_rows(y.to(own.device))[stays], own[stays]):
                return False
        return True

    def _open_order(self, path: Expected) -> str | None:
        """For ties whose order no output shows, if all that is off depends on it."""
        others = [shuffles(path, seed) | dict(path.variant.orders) for seed in (1, 2, 3)]
        unshown = others[0].keys() - path.variant.orders.keys()
        if not unshown or not (got := self._got(path)):
            return None
        runs = [path.varied(path.variant._replace(orders=orders)) for orders in others]
        for name in _off(self._judge(path)) & got.keys():
            moved = [run.own.get(name) if run else None for run in runs]
            is_alike = all(y is not None and y.shape == path.own[name].shape for y in moved)
            if is_alike and self._is_off_in_any_order(path, name, got[name], moved):
                return None
        site = path.trace.rankings[min(unshown)].site
        return (
            f"it may have broken ties another way: {site.operator}, at {site.source}, leaves "
            "their order open; sort with stable=True, or return the indices too"
        )

    def _is_off_in_any_order(self, path: Expected, name: str, got: Any, moved: list[Any]) -> bool:
        """For an output that is off. `moved` are the reference's own, in some other orders."""
        problems = (Problem(path, {name: y}, self._how, "the reference") for y in moved)
        if not any(_off(problem.verdict(diagnose="false")) for problem in problems):
            return True
        # Elements that only change places must all be there.
        own = _rising(path.own[name])
        return all(same_bits(_rising(y), own) for y in moved) and not is_near(_rising(got), own)
