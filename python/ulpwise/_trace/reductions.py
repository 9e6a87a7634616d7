"""Sums, extremes, running sums and matrix products."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from .indices import Index, Place, along, axes_in, place_of, with_index
from .operators import RULES, Site, dims_of, kept_in, translates
from .steps import Axis, Step, number, step, unused_axis, where
from .symbolic import Symbolic, costly, product


def run_along(x: Symbolic, place: Place, dims: list[int]) -> tuple[Place, Axis]:
    """`place`, with one axis that runs over all of those dimensions."""
    extents = [x.shape[dim] for dim in dims]
    for dim in dims:
        place = with_index(place, dim, Index())
    if len(dims) == 1:
        axis = x.axis_for(place, dims[0])
    else:
        axis = unused_axis(math.prod(extents), axes_in(place))
    for dim, index in zip(dims, place_of(along(axis), extents), strict=True):
        place = with_index(place, dim, index)
    return place, axis


def with_dims(place: Place, dims: list[int], rank: int) -> Place:
    """With those that a reduction has dropped put back."""
    rest = iter(place)
    if len(place) == rank:
        return place
    return tuple(Index() if dim in dims else next(rest) for dim in range(rank))


def reduced(
    site: Site, x: Symbolic, dims: Any, reduce: Callable[[Step, Axis], Step], rounds: bool = True
) -> Symbolic:
    def element(place: Place) -> Step:
        used_up = dims_of(dims, x.rank)
        run, axis = run_along(x, with_dims(place, used_up, x.rank), used_up)
        terms = x.at(run)
        if rounds and x.dtype.itemsize > site.dtype.itemsize:
            terms = kept_in(terms, site.dtype)
        return site.result(reduce(terms, axis)) if rounds else site.named(reduce(terms, axis))

    return costly(site, element)


def _total(x: Step, axis: Axis) -> Step:
    return step("sum", x, axis)


def _mean(x: Step, axis: Axis) -> Step:
    return _total(x, axis) / axis.extent


def largest(x: Step, axis: Axis) -> Step:
    return step("max-or-nan", x, axis)


def smallest(x: Step, axis: Axis) -> Step:
    return -largest(-x, axis)


def _register(name: str, reduce: Callable[[Step, Axis], Step], rounds: bool) -> None:
    def rule(site: Site, x: Symbolic, dims: Any = None, *_: Any, **__: Any) -> Symbolic:
        result = reduced(site, x, dims, reduce, rounds)
        result.is_logarithm = x.is_logarithm and name not in ("sum", "prod")
        return result

    RULES[name] = rule


_register("sum", _total, True)
_register("mean", _mean, True)
_register("prod", lambda x, axis: step("product", x, axis), True)
_register("amax", largest, False)
_register("amin", smallest, False)
_register("any", lambda x, axis: largest(where(x, 1, 0), axis), False)
_register("all", lambda x, axis: smallest(where(x, 1, 0), axis), False)


@translates("var", "std", "var_mean", "std_mean")
def _variance(site: Site, x: Symbolic, *_: Any, **__: Any) -> Any:
    dims = site.arguments.get("dim")
    correction = site.arguments.get("correction", site.arguments.get("unbiased"))

    def spread(terms: Step, axis: Axis) -> Step:
        freedom = axis.extent - (1 if correction is None else correction)
        variance = step("variance", terms, axis)
        if freedom != axis.extent:
            variance = variance * (number(axis.extent) / max(freedom, 0))
        return step("sqrt", variance) if site.inner.startswith("std") else variance

    result = reduced(site, x, dims, spread)
    return (result, reduced(site, x, dims, _mean)) if site.inner.endswith("mean") else result


@translates("native_group_norm")
def _group_norm(site: Site, x: Symbolic, weight: Any, bias: Any, *sizes: Any) -> Any:
    batch, channels, _, groups, eps = sizes
    grouped = x.reshaped((batch, groups, math.prod(x.shape) // (batch * groups)))
    # PyTorch returns the statistics in the type of the parameters, and on a GPU uses them so.
    stored = replace(site, shape=(batch, groups), dtype=(weight or bias or x).dtype)
    small = site.named(kept_in(number(eps), stored.dtype), "eps of ")
    mean = reduced(stored, grouped, 2, _mean)
    rstd = reduced(stored, grouped, 2, lambda h, n: step("rsqrt", step("variance", h, n) + small))

    def element(place: Place) -> Step:
        group = place[0], place[1] // (channels // groups)
        # Kernels fold the mean into the bias, as x a + b.
        y = step("off-by", x.at(place) - mean.at(group), mean.at(group) * 2) * rstd.at(group)
        y = y * weight.at(place[1:2]) if weight else y
        return site.result(y + bias.at(place[1:2]) if bias else y)

    return costly(site, element), mean, rstd


@translates("linalg_vector_norm")
def _norm(site: Site, x: Symbolic, order: float, dims: Any, *_: Any, **__: Any) -> Symbolic:
    def norm(terms: Step, axis: Axis) -> Step:
        if math.isinf(order):
            return (largest if order > 0 else smallest)(step("abs", terms), axis)
        powers = step("power", terms if order == 2 else step("abs", terms), repr(float(order)))
        return step("power", _total(powers, axis), repr(1 / order))

    return reduced(site, x, dims, norm) if order else site.refuse(" of order 0")


@translates("logsumexp")
def _log_sum(site: Site, x: Symbolic, dims: Any, *_: Any) -> Symbolic:
    # PyTorch runs it as five operators, and stores the result of each.
    def log_sum(terms: Step, axis: Axis) -> Step:
        top = largest(terms, axis)
        shift = where(step("equal", step("abs", top), math.inf), 0, top)
        powers = site.result(step("exp", site.result(terms - shift)))
        return site.result(step("log", site.result(_total(powers, axis)))) + shift

    result = reduced(site, x, dims, log_sum)
    result.is_logarithm = True
    return result


@translates("cumsum", "cumprod")
def _scan(site: Site, x: Symbolic, dim: int, **_: Any) -> Symbolic:
    verb, dims = (
        "running-sum" if site.inner == "cumsum" else "running-product",
        dims_of(dim, x.rank),
    )

    def element(place: Place) -> Step:
        axis = place[dims[0]].axis() if dims else None
        return site.result(x.at(place) if axis is None else step(verb, x.at(place), axis))

    result = costly(site, element)
    result.needs_axes = tuple(dims)
    return result


def _product(a: Symbolic, b: Symbolic, place: Place) -> Step:
    axis = unused_axis(a.shape[-1], axes_in(place))
    k = along(axis)
    if b.rank == 1:
        return step("dot", a.at((*place, k)), b.at((k,)), axis)
    return step("matmul", a.at((*place[:-1], k)), b.at((*place[:-2], k, place[-1])), axis)


@translates("mm", "bmm", "mv", "dot", "_int_mm")
def _multiply(site: Site, a: Symbolic, b: Symbolic, *_: Any) -> Symbolic:
    return product(site, lambda place: site.result(_product(a, b, place)))


@translates("addmm", "baddbmm", "addmv")
def _multiply_and_add(
    site: Site, c: Symbolic, a: Symbolic, b: Symbolic, *_: Any, beta: float, alpha: float
) -> Symbolic:
    # PyTorch's linear layer stores the product before it adds the bias, for some strides.
    def element(place: Place) -> Step:
        total = site.result(_product(a, b, place) * alpha)
        return site.result(total + c.at(place) * beta) if beta else total

    return product(site, element)


@translates("_scaled_mm")
def _scaled_multiply(
    site: Site, a: Symbolic, b: Symbolic, a_scale: Symbolic, b_scale: Symbolic, bias: Any, *_: Any
) -> Symbolic:
    if a_scale.shape not in ((), (1,), (1, 1), (a.shape[0], 1)) or site.dtype.itemsize == 1:
        site.refuse(" with block scales or an 8-bit result")

    def element(place: Place) -> Step:
        total = _product(a, b, place) * a_scale.at(place) * b_scale.at(place)
        return site.result(total if bias is None else total + bias.at(place))

    return product(site, element)
