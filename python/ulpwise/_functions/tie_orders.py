"""Finds how a kernel broke the ties of a reference's unstable sorts of given integers."""

from collections.abc import Iterator
from typing import Any

import torch

from .._trace import Ranking, TraceOptions
from .expected import Expected
from .watch import same_bits

_COLUMNS_MATCHED = 64
_LEAST_COLUMNS = 8  # Fewer reals could be matched with another row's by their errors alone.


def _matched(ranking: Ranking, got: Any, own: Any) -> Any:
    """For each row of `got`, the index that `own` has for the nearest row with the same key."""
    step = max(ranking.laid_out(own).shape[-1] // _COLUMNS_MATCHED, 1)
    got, own = (ranking.laid_out(y)[..., ::step].flatten(0, -2).double() for y in (got, own))
    keys = ranking.keys.gather(-1, ranking.indices)
    starts = torch.ones_like(keys, dtype=torch.bool)
    starts[..., 1:] = keys[..., 1:] != keys[..., :-1]
    edges = [*starts.flatten().nonzero()[:, 0].tolist(), len(own)]
    found = torch.arange(len(own), device="cpu")
    for first, end in zip(edges, edges[1:], strict=False):
        if end - first > 1:
            distances = (torch.cdist(rows, own[first:end], 1) for rows in got[first:end].split(256))
            found[first:end] = first + torch.cat([each.argmin(1) for each in distances])
    return ranking.indices.flatten()[found].view_as(keys)


def _readings(ranking: Ranking, got: Any, own: Any) -> Iterator[Any]:
    """The indices that an output shows: if it is those, their inverse, or rows that they moved."""
    if own.shape[: len(ranking.shape)] != ranking.shape or not own.numel():
        return
    rows = ranking.laid_out(own)
    if not own.is_floating_point() and rows.shape[-1] == 1:
        indices = ranking.laid_out(got)[..., 0].long()
        yield indices
        yield indices.argsort()
    is_whole_sort = ranking.indices.shape == ranking.keys.shape
    if is_whole_sort and (not own.is_floating_point() or rows.shape[-1] >= _LEAST_COLUMNS):
        yield _matched(ranking, got, own)


def shuffles(expected: Expected, seed: int) -> dict[int, Any]:
    """Another order for each ranking that has one, by its number."""
    rankings = enumerate(expected.trace.rankings)
    others = {number: (ranking.shuffled(seed), ranking.indices) for number, ranking in rankings}
    return {n: other for n, (other, own) in others.items() if not torch.equal(other, own)}


def orders_shown(expected: Expected, got: dict[str, Any]) -> dict[int, Any]:
    """The kernel's, for the rankings whose order can be read from an output.

    It can if that reading gives back a shuffled order from the reference's own result for it. An
    order that is not admitted is shown all the same, and the reference then keeps its own.
    """
    shown: dict[int, Any] = {}
    others = shuffles(expected, 1)
    if not others or (run := expected.varied(TraceOptions(orders=others))) is None:
        return shown
    for number, other in others.items():
        ranking = expected.trace.rankings[number]
        for name, y in got.items():
            own, moved = expected.own[name], run.own.get(name)
            if moved is None or moved.shape != own.shape or same_bits(moved, own):
                continue
            pairs = zip(_readings(ranking, moved, own), _readings(ranking, y, own), strict=True)
            for known, reading in pairs if number not in shown else ():
                if torch.equal(known, other):
                    shown.setdefault(number, reading)
    return shown
