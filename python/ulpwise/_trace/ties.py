"""Sorts of given integers. PyTorch computes those, but a kernel may break ties its own way."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch

from .memory import CallSite

# Each gives values and indices, and promises no order of equal elements unless it is told to.
_RANKINGS = ("sort", "topk", "kthvalue", "median", "nanmedian", "mode")


@dataclass(frozen=True)
class Ranking:
    """Its tensors are on the CPU, with the dimension that is ranked moved to the end."""

    site: CallSite
    keys: Any
    indices: Any
    dim: int
    shape: tuple[int, ...]  # Of the indices, as the reference has them.
    is_sorted: bool

    def laid_out(self, y: Any) -> Any:
        """A tensor that begins with the indices' shape, as they are, with a row for each."""
        ranked = self.indices.movedim(-1, self.dim).shape
        return y.detach().cpu().reshape(*ranked, -1).movedim(self.dim, -2)

    def admits(self, indices: Any) -> bool:
        if indices.shape != self.indices.shape:
            return False
        in_order = indices.sort().values
        if in_order.min() < 0 or in_order.max() >= self.keys.shape[-1]:
            return False
        got, own = self.keys.gather(-1, indices), self.keys.gather(-1, self.indices)
        if not self.is_sorted:
            got, own = got.sort().values, own.sort().values
        return torch.equal(got, own) and bool(in_order.diff().all())

    def shuffled(self, seed: int) -> Any:
        """Other indices that it admits. Each tied element gives way to another."""
        generator = torch.Generator().manual_seed(seed)
        mixed = torch.rand(self.keys.shape, generator=generator, device="cpu").argsort()
        rising, ranks = self.keys.gather(-1, mixed).sort(stable=True)
        places = mixed.gather(-1, ranks)
        following = torch.arange(1, rising.shape[-1] + 1, device="cpu")
        first, end = (torch.searchsorted(rising, rising, right=side) for side in (False, True))
        following = places.gather(-1, torch.where(following < end, following, first))
        indices = torch.empty_like(places).scatter(-1, places, following).gather(-1, self.indices)
        return indices if self.is_sorted else indices.roll(seed, -1)


class Ties:
    """`orders` are indices to give in place of PyTorch's, by the ranking's number."""

    def __init__(self, orders: Mapping[int, Any]) -> None:
        self.rankings: list[Ranking] = []
        self._orders = orders

    def broken(self, name: str, site: CallSite, given: dict[str, Any], result: Any) -> Any:
        """The result of any operator on given integers."""
        if name not in _RANKINGS or given.get("stable") or not isinstance(result, tuple):
            return result
        x, (values, indices) = given["self"], result
        if not x.ndim or not indices.numel():
            return result
        dim = given["dim"] % x.ndim
        ranked = indices if indices.ndim == x.ndim else indices.unsqueeze(dim)
        keys, own = (
            each.movedim(dim, -1).to("cpu", torch.int64, copy=True).contiguous()
            for each in (x, ranked)
        )
        ranking = Ranking(site, keys, own, dim, tuple(indices.shape), given.get("sorted", True))
        other = self._orders.get(len(self.rankings))
        self.rankings.append(ranking)
        if other is not None and ranking.admits(other):
            ranked.copy_(other.movedim(-1, dim))
            values.copy_(x.gather(dim, ranked).view_as(values))
        return result
