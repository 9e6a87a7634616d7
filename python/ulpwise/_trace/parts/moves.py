"""Masks, slices, indexing and embeddings."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from .table import PARTS, aten, stands_for

# Masks become the places that they pick, and the trace then rests on those.


def _is_mask(index: Any) -> bool:
    return index is not None and index.dtype in (torch.bool, torch.uint8)


def _places(indices: list[Any]) -> list[Any]:
    return [i for each in indices for i in (each.nonzero().unbind(1) if _is_mask(each) else [each])]


@stands_for("index")
def _index(x: Any, indices: list[Any]) -> Any:
    return aten.index(x, _places(indices)) if any(map(_is_mask, indices)) else NotImplemented


@stands_for("index_put", "_index_put_impl")
def _index_put(x: Any, indices: list[Any], values: Any, adds: bool, _unsafe: bool = False) -> Any:
    if not any(map(_is_mask, indices)):
        return NotImplemented
    if len(indices) > 1 or values.numel() > 1 or adds:
        return aten.index_put(x, _places(indices), values, adds)
    mask = indices[0].bool()[(..., *[None] * (x.ndim - indices[0].ndim))]
    return torch.where(mask, values.reshape(()).to(x.device), x)


@stands_for("masked_select")
def _masked_select(x: Any, mask: Any) -> Any:
    x, mask = torch.broadcast_tensors(x, mask)
    return x.reshape(-1)[mask.reshape(-1)]


@stands_for("masked_scatter")
def _masked_scatter(x: Any, mask: Any, source: Any) -> Any:
    x, mask = torch.broadcast_tensors(x, mask)
    places = mask.reshape(-1).nonzero()[:, 0]
    return x.reshape(-1).index_put((places,), source.reshape(-1)[: len(places)]).view(x.shape)


@stands_for("masked_scatter_backward")
def _masked_scatter_gradient(dy: Any, mask: Any, shape: list[int]) -> Any:
    picked = dy.masked_select(mask)
    return functional.pad(picked, (0, math.prod(shape) - len(picked))).view(shape)


PARTS["nonzero"] = lambda x: (x != 0).nonzero() if x.dtype != torch.bool else NotImplemented
PARTS["equal"] = lambda x, y: x.shape == y.shape and bool((x == y).all())
PARTS["allclose"] = lambda x, y, *tolerances: bool(torch.isclose(x, y, *tolerances).all())


# Slices are written in place, which the lowering follows in time that is linear in a loop's steps.


def _written(view: Callable[..., Any], x: Any, source: Any, *place: Any) -> Any:
    view(x := x.clone(), *place).copy_(source)
    return x


def _in_zeros(view: Callable[..., Any], dy: Any, shape: list[int], *place: Any) -> Any:
    view(dx := dy.new_zeros(shape), *place).copy_(dy)
    return dx


for _name in ("select", "slice", "diagonal"):
    PARTS[f"{_name}_scatter"] = functools.partial(_written, getattr(aten, _name))
    PARTS[f"{_name}_backward"] = functools.partial(_in_zeros, getattr(aten, _name))


@stands_for("index_select")
def _index_select(x: Any, dim: int, index: Any) -> Any:
    return aten.index(x, [*[None] * (dim % x.ndim), index.reshape(-1)]) if x.ndim else x.clone()


@stands_for("index_reduce")
def _index_reduce(x: Any, dim: int, index: Any, source: Any, way: str, includes_self: bool) -> Any:
    if x.ndim:
        index = index.view(-1, *[1] * (x.ndim - 1 - dim % x.ndim)).expand_as(source)
    return x.scatter_reduce(dim, index, source, way, include_self=includes_self)


@stands_for("put")
def _put(x: Any, index: Any, source: Any, adds: bool) -> Any:
    return x.reshape(-1).index_put((index.reshape(-1),), source.reshape(-1), adds).view(x.shape)


@stands_for("bincount")
def _bincount(x: Any, weights: Any, least: int) -> Any:
    terms = torch.ones_like(x, dtype=torch.int64) if weights is None else weights
    terms = terms if weights is None or terms.dtype == torch.float32 else terms.double()
    size = max(least, int(x.max().clamp(min=least - 1)) + 1) if x.numel() else least
    return terms.new_zeros(size).index_put((x.long(),), terms, True)


@stands_for("embedding_dense_backward")
def _embedding_gradient(dy: Any, index: Any, rows: int, padding: int, by_frequency: bool) -> Any:
    if by_frequency:
        dy = dy / torch.bincount(index.flatten())[index][..., None]
    dy = dy if padding < 0 else dy.masked_fill((index == padding)[..., None], 0)
    return dy.new_zeros(rows, dy.shape[-1]).index_put((index,), dy, True)


@stands_for("_embedding_bag", "_embedding_bag_forward_only")
def _embedding_bag(
    table: Any,
    index: Any,
    offsets: Any,
    _by_frequency: bool,
    mode: int,
    _sparse: bool,
    weights: Any,
    has_last_offset: bool,
    padding: int,
) -> Any:
    bags = len(offsets) - has_last_offset
    bag = torch.searchsorted(offsets, torch.arange(len(index), device=index.device), right=True) - 1
    counts = (index != padding) & (bag < bags)
    terms = (
        table[index[counts]] if weights is None else table[index[counts]] * weights[counts, None]
    )
    places = bag[counts, None].expand_as(terms)
    y = terms.new_zeros(bags, table.shape[1])
    y = y.scatter_reduce(0, places, terms, ("sum", "mean", "amax")[mode], include_self=False)
    winners = torch.zeros_like(y, dtype=torch.int64)
    if mode == 2 and len(terms):
        is_member = bag[counts] == torch.arange(bags, device=bag.device)[:, None]
        winners = index[counts][torch.where(is_member[..., None], terms, -math.inf).argmax(1)]
    return y, bag, torch.bincount(bag[counts], minlength=bags), winners


@stands_for("_embedding_bag_backward")
def _embedding_bag_gradient(
    dy: Any,
    index: Any,
    _offsets: Any,
    bag: Any,
    sizes: Any,
    winners: Any,
    rows: int,
    by_frequency: bool,
    mode: int,
    sparse: bool,
    weights: Any,
    padding: int,
) -> Any:
    if sparse or by_frequency:
        return NotImplemented
    if mode == 2:
        return dy.new_zeros(rows, dy.shape[1]).scatter_add(0, winners, dy * (sizes > 0)[:, None])
    terms = functional.pad(dy / sizes.clamp(min=1)[:, None] if mode else dy, (0, 0, 0, 1))[bag]
    terms = terms if weights is None else terms * weights[:, None]
    return _embedding_gradient(terms, index, rows, padding, False)


@stands_for("as_strided_scatter")
def _strided_scatter(
    x: Any, source: Any, shape: list[int], strides: list[int], offset: int | None
) -> Any:
    if not x.is_contiguous() or x.storage_offset():
        return NotImplemented
    return _written(aten.as_strided, x, source, shape, strides, offset)


@stands_for("embedding_renorm")
def _renormalised(table: Any, index: Any, most: float, order: float) -> Any:
    rows = table[index := index.unique()]
    sizes = torch.linalg.vector_norm(rows, order, -1, True)
    return table.index_put(
        (index,), torch.where(sizes > most, rows * (most / (sizes + 1e-7)), rows)
    )


@stands_for("nonzero_static")
def _some_nonzero(x: Any, size: int, fill: int) -> Any:
    return (
        torch.nonzero_static(x != 0, size=size, fill_value=fill)
        if x.is_floating_point()
        else NotImplemented
    )
