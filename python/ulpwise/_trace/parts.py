"""Operators in terms of others, where PyTorch has no such form or its form rounds otherwise.

Each takes all of its operator's arguments in order, so one that it does not know is an error. It
may return NotImplemented to leave a call to the table.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch._decomp import decomposition_table
from torch.nn import functional

aten = torch.ops.aten
Part = TypeVar("Part", bound=Callable[..., Any])
PARTS: dict[str, Callable[..., Any]] = {}


def stands_for(*names: str) -> Callable[[Part], Part]:
    def register(function: Part) -> Part:
        PARTS.update(dict.fromkeys(names, function))
        return function

    return register


def each_of(name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    """A foreach operator, as a loop."""
    plain = name.removeprefix("_foreach_")
    plain = {
        "maximum": "clamp_min",
        "maximum_": "clamp_min_",
        "minimum": "clamp_max",
        "minimum_": "clamp_max_",
        "norm": "linalg_vector_norm",
    }.get(plain, plain)
    results = []
    for i in range(len(next(each for each in args if isinstance(each, list)))):
        own = [each[i] if isinstance(each, list) else each for each in args]
        if plain.startswith("addc") and own[3:]:
            value = own.pop()
            kwargs = {"value": value[i].item() if torch.is_tensor(value) else value}
        results.append(getattr(aten, plain)(*own, **kwargs))
    return None if plain.endswith("_") else results


def _wide(x: Any) -> Any:
    return x.to(torch.promote_types(x.dtype, torch.float32)) if x.is_floating_point() else x


def _positions(x: Any, dim: int) -> Any:
    return torch.arange(x.shape[dim], device=x.device).view(-1, *[1] * (x.ndim - 1 - dim % x.ndim))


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


# Orders.


def _ranked(x: Any, rank: Any, dim: int, keeps: bool) -> tuple[Any, Any]:
    """`rank` has the shape of x, with 1 along `dim`."""
    values, indices = (each.gather(dim, rank) for each in x.sort(dim))
    return (values, indices) if keeps else (values.squeeze(dim), indices.squeeze(dim))


def _rank_like(x: Any, dim: int, rank: int) -> Any:
    return torch.full_like(x.narrow(dim, 0, 1) if x.ndim else x, rank, dtype=torch.int64)


PARTS["kthvalue"] = lambda x, k, dim, keeps: _ranked(x, _rank_like(x, dim, k - 1), dim, keeps)


def _median(skips_nan: bool, x: Any, dim: int | None = None, keeps: bool = False) -> Any:
    if dim is None:
        return _median(skips_nan, x.reshape(-1), 0)[0] if x.numel() else x.new_full((), math.nan)
    count, length = (~x.isnan()).sum(dim, True), x.shape[dim] if x.ndim else 1
    middle = (count - 1).clamp(min=0) // 2
    return _ranked(
        x, middle if skips_nan else torch.where(count < length, count, middle), dim, keeps
    )


PARTS["median"] = functools.partial(_median, False)
PARTS["nanmedian"] = functools.partial(_median, True)


@stands_for("mode")
def _mode(x: Any, dim: int, keeps: bool) -> Any:
    rows = torch.atleast_1d(x).sort(dim).values.movedim(dim, -1)
    rank = (rows[..., None] == rows[..., None, :]).sum(-1).argmax(-1, True).movedim(-1, dim)
    return _ranked(x, rank if x.ndim else rank[0], dim, keeps)


def _running_extreme(extreme: Any, is_beyond: Any, x: Any, dim: int) -> Any:
    """By doubling. Of equal elements the last counts, and NaN is beyond all."""
    if not x.ndim or not x.numel():
        return x.clone(), torch.zeros_like(x, dtype=torch.int64)
    at = _positions(x, dim)
    indices = at.expand_as(x)
    for power in range((x.shape[dim] - 1).bit_length()):
        back = (at.flatten() - 2**power).clamp(min=0)
        earlier = x.index_select(dim, back)
        indices = torch.where(
            is_beyond(x, earlier) | x.isnan(), indices, indices.index_select(dim, back)
        )
        x = extreme(x, earlier)
    return x.clone(), indices.clone()


PARTS["cummax"] = functools.partial(_running_extreme, torch.maximum, torch.ge)
PARTS["cummin"] = functools.partial(_running_extreme, torch.minimum, torch.le)


@stands_for("logcumsumexp")
def _running_log_sum(x: Any, dim: int) -> Any:
    if not x.ndim or not x.numel():
        return x.clone()
    at, rows = torch.arange(x.shape[dim], device=x.device), _wide(x).movedim(dim, -1)
    terms = torch.where(at <= at[:, None], rows[..., None, :], -math.inf)
    return terms.logsumexp(-1).movedim(-1, dim).to(x.dtype)


@stands_for("searchsorted")
def _search(edges: Any, x: Any, in_32: bool, right: bool, side: str | None, _sorter: Any) -> Any:
    x = torch.as_tensor(x, device=edges.device)[..., None]
    edges = edges if edges.ndim == 1 else edges[..., None, :]
    is_past = ~(x < edges) if right or side == "right" else ~(x <= edges)
    return is_past.sum(-1, dtype=torch.int32 if in_32 else torch.int64)


PARTS["bucketize"] = lambda x, edges, in_32, right: _search(edges, x, in_32, right, None, None)


@stands_for("round")
def _round(x: Any, decimals: int = 0) -> Any:
    scale = 10.0 ** abs(decimals)
    if decimals < 0:
        return ((_wide(x) / scale).round() * scale).to(x.dtype)
    return ((_wide(x) * scale).round() / scale).to(x.dtype) if decimals else NotImplemented


def _on_truths(way: str, *operands: Any) -> Any:
    are_truths = all(getattr(x, "dtype", None) == torch.bool for x in operands)
    return getattr(torch, f"logical_{way}")(*operands) if are_truths else NotImplemented


for _name in ("not", "and", "or", "xor"):
    PARTS[f"bitwise_{_name}"] = functools.partial(_on_truths, _name)
for _name, _of_two in (("max", torch.maximum), ("min", torch.minimum)):
    PARTS[_name] = lambda x, y=None, _keeps=False, of_two=_of_two: (
        of_two(x, y) if torch.is_tensor(y) else NotImplemented
    )


# Linear algebra.


@stands_for("linalg_solve_triangular")
def _solve(a: Any, b: Any, upper: bool, left: bool, has_unit_diagonal: bool) -> Any:
    """By substitution, whose errors are those of any blocked form."""
    if not left:
        return _solve(a.mT, b.mT, not upper, True, has_unit_diagonal).mT
    if upper:
        return _solve(a.flip(-1, -2), b.flip(-2), False, True, has_unit_diagonal).flip(-2)
    x = b.new_zeros(*torch.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *b.shape[-2:])
    for i in range(b.shape[-2]):
        row = b[..., i, :] - (a[..., i, :i, None] * x[..., :i, :]).sum(-2) if i else b[..., 0, :]
        x[..., i, :] = row if has_unit_diagonal else row / a[..., i, i, None]
    return x


@stands_for("triangular_solve")
def _old_solve(b: Any, a: Any, upper: bool, transposes: bool, has_unit_diagonal: bool) -> Any:
    x = _solve(a.mT if transposes else a, b, upper != transposes, True, has_unit_diagonal)
    return x, a.expand(*x.shape[:-2], -1, -1).clone()


@stands_for("addbmm")
def _add_products(c: Any, a: Any, b: Any, beta: float, alpha: float) -> Any:
    total = c.expand(a.shape[1], b.shape[2]) * beta if beta else a.new_zeros(a.shape[1], b.shape[2])
    for left, right in zip(a, b, strict=True):
        total = torch.addmm(total, left, right, alpha=alpha)
    return total


@stands_for("_trilinear")
def _trilinear(*given: Any) -> Any:
    factors, added, summed = given[:3], given[3:6], given[6]
    x, y, z = (
        functools.reduce(torch.unsqueeze, sorted(dims), each)
        for each, dims in zip(factors, added, strict=True)
    )
    return (x * y * z).sum(summed)


PARTS["_cdist_forward"] = lambda x, y, p, _mode: torch.linalg.vector_norm(
    x[..., None, :] - y[..., None, :, :], p, -1
)


@stands_for("_pdist_forward")
def _pairwise(x: Any, p: float) -> Any:
    first, second = torch.triu_indices(len(x), len(x), 1, device=x.device)
    return torch.linalg.vector_norm(x[first] - x[second], p, -1)


# Resampling.


def _adaptive_taps(x: Any, sizes: list[int], outside: float) -> tuple[Any, Any, Any]:
    """Each output's window along a last dimension, its places in x, and which of those count."""
    rank, places, counts = len(sizes), 0, torch.ones((), dtype=torch.bool, device=x.device)
    for dim, (extent, size) in enumerate(zip(x.shape[-rank:], sizes, strict=True)):
        outputs = torch.arange(size, device=x.device)[:, None]
        start, end = outputs * extent // size, -((outputs + 1) * -extent // size)
        at = start + torch.arange(int((end - start).max()), device=x.device)
        shape = [1] * (2 * rank)
        shape[dim], shape[rank + dim] = at.shape
        places = places * extent + at.minimum(end - 1).view(shape)
        counts = counts & (at < end).view(shape)
    places, counts = places.flatten(rank), counts.flatten(rank)  # type: ignore[attr-defined]
    return torch.where(counts, x.flatten(-rank)[..., places], outside), places, counts


@stands_for("_adaptive_avg_pool2d", "_adaptive_avg_pool3d")
def _adaptive_mean(x: Any, sizes: list[int]) -> Any:
    taps, _, counts = _adaptive_taps(_wide(x), sizes, 0)
    return (taps.sum(-1) / counts.sum(-1)).to(x.dtype)


@stands_for("adaptive_max_pool2d", "adaptive_max_pool3d")
def _adaptive_max(x: Any, sizes: list[int]) -> Any:
    taps, places, _ = _adaptive_taps(x, sizes, -math.inf)
    values, chosen = taps.max(-1, True)
    return values[..., 0], places.expand_as(taps).gather(-1, chosen)[..., 0]


def _gradients(forward: Callable[..., Any], dy: Any, *inputs: Any) -> Any:
    with torch.overrides.enable_reentrant_dispatch(), torch.enable_grad():
        leaves = [x.detach().requires_grad_() for x in inputs]
        return torch.autograd.grad(forward(*leaves), leaves, dy, materialize_grads=True)


def _resampling_gradient(name: str, dy: Any, size: list[int], shape: list[int], *rest: Any) -> Any:
    forward = decomposition_table[getattr(aten, name).default]
    # A GPU adds an interpolation's shares by atomics, in the gradient's own type.
    terms = _wide(dy) if "nearest" in name else dy
    return _gradients(lambda x: forward(x, size, *rest), terms, terms.new_zeros(shape))[0].to(
        dy.dtype
    )


for _name in (
    *(f"{kind}{n}d" for kind in ("upsample_nearest", "_upsample_nearest_exact") for n in (1, 2, 3)),
    *(f"upsample_{kind}" for kind in ("linear1d", "bilinear2d", "trilinear3d", "bicubic2d")),
):
    PARTS[f"{_name}_backward"] = functools.partial(_resampling_gradient, _name)
for _rank in (2, 3):
    PARTS[f"_adaptive_avg_pool{_rank}d_backward"] = lambda dy, x, rank=_rank: _gradients(
        lambda x: _adaptive_mean(x, dy.shape[-rank:]), dy, x
    )[0]
    PARTS[f"adaptive_max_pool{_rank}d_backward"] = lambda dy, x, _indices, rank=_rank: _gradients(
        lambda x: _adaptive_max(x, dy.shape[-rank:])[0], dy, x
    )[0]


@stands_for("grid_sampler_2d_backward")
def _sampling_gradients(dy: Any, x: Any, grid: Any, *rest: Any) -> Any:
    forward = decomposition_table[aten.grid_sampler_2d.default]
    return _gradients(lambda x, grid: forward(x, grid, *rest[:3]), dy, x, grid)
