"""Convolution and pooling."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from .indices import Index, Place, along, axes_in, place_of
from .moves import added_in_place, padded_at
from .operators import Site, translates
from .selections import Selection
from .steps import Axis, Step, all_of, number, step, unused_axis, where
from .symbolic import Symbolic, costly, derived, product


@dataclass(frozen=True)
class Window:
    """How the last dimensions of an output and of a kernel lead to those of an input."""

    size: Sequence[int]
    stride: Sequence[int]
    padding: Sequence[int]
    dilation: Sequence[int]

    @staticmethod
    def of(rank: int, size: Any, stride: Any, padding: Any, dilation: Any = (1,)) -> "Window":
        each = (size, stride or size, padding, dilation)
        return Window(*(list(given) * (rank // len(given)) for given in each))

    def source(self, output: Place, tap: Place) -> Place:
        dims = zip(output, tap, self.stride, self.padding, self.dilation, strict=True)
        return tuple(o * stride + k * gap - padding for o, k, stride, padding, gap in dims)

    def reader(self, source: Place, tap: Place, extents: Sequence[int]) -> tuple[Step, Place]:
        """Whether an output reads that input with that tap, and which."""
        conditions, place = [], []
        for i, k, stride, padding, gap, extent in zip(
            source, tap, self.stride, self.padding, self.dilation, extents, strict=True
        ):
            output, rest = divmod(i + padding - k * gap, stride)
            conditions += [rest.is_within(1), output.is_within(extent)]
            place.append(output.clamped(extent))
        return all_of(conditions), tuple(place)


def _run(extents: Sequence[int], place: Place) -> tuple[Place, Axis]:
    axis = unused_axis(math.prod(extents), axes_in(place))
    return place_of(along(axis), extents), axis


def _forward(x: Symbolic, weight: Symbolic, window: Window, groups: int, place: Place) -> Step:
    (channel, *tap), axis = _run(weight.shape[1:], place)
    first = place[1] // (weight.shape[0] // groups) * weight.shape[1]
    source = (place[0], first + channel, *window.source(place[2:], tuple(tap)))
    return step("dot", padded_at(x, source, number(0)), weight.at((place[1], channel, *tap)), axis)


def _transposed(y: Symbolic, weight: Symbolic, window: Window, groups: int, place: Place) -> Step:
    per_group = weight.shape[0] // groups
    (member, *tap), axis = _run((per_group, *weight.shape[2:]), place)
    group, channel = divmod(place[1], weight.shape[1])
    filter_ = group * per_group + member
    is_read, reader = window.reader(place[2:], tuple(tap), y.shape[2:])
    terms = where(is_read, y.at((place[0], filter_, *reader)), 0)
    return step("dot", terms, weight.at((filter_, channel, *tap)), axis)


def _of_weight(x: Symbolic, dy: Symbolic, window: Window, groups: int, place: Place) -> Step:
    (batch, *output), axis = _run((dy.shape[0], *dy.shape[2:]), place)
    first = place[0] // (dy.shape[1] // groups) * (x.shape[1] // groups)
    source = (batch, first + place[1], *window.source(tuple(output), place[2:]))
    return step("dot", padded_at(x, source, number(0)), dy.at((batch, place[0], *output)), axis)


def _window_of(site: Site) -> Window:
    given = site.arguments
    size = given["weight"].shape[2:]
    return Window.of(len(size), size, given["stride"], given["padding"], given["dilation"])


@translates("convolution")
def _convolution(site: Site, x: Symbolic, weight: Symbolic, bias: Any, *_: Any) -> Symbolic:
    convolve = _transposed if site.arguments["transposed"] else _forward

    # cuDNN stores the sum, and PyTorch then adds the bias.
    def element(place: Place) -> Step:
        total = site.result(convolve(x, weight, _window_of(site), site.arguments["groups"], place))
        return total if bias is None else site.result(total + bias.at(place[1:2]))

    return product(site, element)


@translates("convolution_backward")
def _convolution_backward(site: Site, dy: Symbolic, x: Symbolic, weight: Symbolic, *_: Any) -> Any:
    is_transposed, rest = site.arguments["transposed"], (_window_of(site), site.arguments["groups"])

    def of_input(place: Place) -> Step:
        return (_forward if is_transposed else _transposed)(dy, weight, *rest, place)

    def of_weight(place: Place) -> Step:
        return _of_weight(dy, x, *rest, place) if is_transposed else _of_weight(x, dy, *rest, place)

    def of_bias(place: Place) -> Step:
        (batch, *output), axis = _run((dy.shape[0], *dy.shape[2:]), place)
        return step("sum", dy.at((batch, place[0], *output)), axis)

    def gradient(shape: tuple[int, ...], element: Callable[[Place], Step]) -> Symbolic:
        return Symbolic(shape, dy.dtype, lambda at: site.result(element(at), dy.dtype), True)

    shapes = x.shape, weight.shape, dy.shape[1:2]
    return tuple(map(gradient, shapes, (of_input, of_weight, of_bias)))


class _Pool:
    def __init__(self, site: Site, pooled: Sequence[int]) -> None:
        given = site.arguments
        self.site, self.x, self.pooled = site, given["self"], tuple(pooled)
        self.rank = 3 if "3d" in site.inner else 2
        sizes = given["kernel_size"], given["stride"], given["padding"], given.get("dilation", [1])
        self.window = Window.of(self.rank, *sizes)
        self.count = math.prod(self.window.size)

    def taps(self, outside: float) -> Symbolic:
        """Each output's window, along a last dimension."""

        def element(place: Place) -> Step:
            outer, output = place[: -self.rank - 1], place[-self.rank - 1 : -1]
            source = self.window.source(output, place_of(place[-1], self.window.size))
            return padded_at(self.x, outer + source, number(outside))

        return Symbolic((*self.pooled, self.count), self.x.dtype, element)

    def over_taps(self, verb: str, place: Place, term: Callable[[Index], Step]) -> Step:
        axis = unused_axis(self.count, axes_in(place))
        return step(verb, term(along(axis)), axis)

    def divisor(self, place: Place) -> Step:
        given, result = self.site.arguments, number(1)
        if given["divisor_override"]:
            return number(given["divisor_override"])
        if given["count_include_pad"] and not given["ceil_mode"]:
            return number(self.count)
        starts = self.window.source(place[-self.rank :], (Index(),) * self.rank)
        dims = starts, self.window.size, self.window.padding, self.x.shape[-self.rank :]
        for start, size, padding, extent in zip(*dims, strict=True):
            margin = padding if given["count_include_pad"] else 0
            end = step("minimum", (start + size).step(), extent + margin)
            result = (end - step("maximum", start.step(), -margin)) * result
        return result

    def spread(self, share: Callable[[Place, Index], Step]) -> Symbolic:
        """The gradient, from what each output gives to each of its taps."""

        def element(place: Place) -> Step:
            tap, axis = _run(self.window.size, place)
            is_read, reader = self.window.reader(
                place[-self.rank :], tap, self.pooled[-self.rank :]
            )
            terms = where(is_read, share(place[: -self.rank] + reader, along(axis)), 0)
            sums = (step("sum", each, axis) for each in (terms, step("abs", terms), is_read))
            return self.site.result(added_in_place(self.site, *sums))

        return costly(self.site, element)


@translates("avg_pool2d", "avg_pool3d")
def _average(site: Site, *_: Any) -> Symbolic:
    pool = _Pool(site, site.shape)
    taps = pool.taps(0)

    def element(place: Place) -> Step:
        total = pool.over_taps("sum", place, lambda tap: taps.at((*place, tap)))
        return site.result(total / pool.divisor(place))

    return costly(site, element)


@translates("avg_pool2d_backward", "avg_pool3d_backward")
def _average_backward(site: Site, dy: Symbolic, *_: Any) -> Symbolic:
    pool = _Pool(site, dy.shape)
    # PyTorch stores each share before it adds them.
    return pool.spread(lambda place, _: site.result(dy.at(place) / pool.divisor(place)))


@translates(*(f"upsample_nearest{rank}d_backward" for rank in (1, 2, 3)))
def _upsample_backward(site: Site, dy: Symbolic, *_: Any) -> Symbolic:
    factors, rests = zip(*map(divmod, dy.shape[2:], site.shape[2:]), strict=True)
    scales = [scale for name, scale in site.arguments.items() if name.startswith("scales")]
    if any(rests) or any(s not in (None, n) for s, n in zip(scales, factors, strict=True)):
        site.refuse(" by a factor that is not whole")
    window = Window.of(len(factors), factors, factors, [0])

    def element(place: Place) -> Step:
        tap, axis = _run(factors, place)
        return site.result(step("sum", dy.at(place[:2] + window.source(place[2:], tap)), axis))

    return costly(site, element)


@translates("max_pool2d_with_indices", "max_pool3d_with_indices")
def _largest(site: Site, *_: Any) -> Any:
    pool = _Pool(site, site.shape)
    taps = pool.taps(-math.inf)
    values = costly(
        site, lambda at: pool.over_taps("max-or-nan", at, lambda tap: taps.at((*at, tap)))
    )
    # The backward pass finds the places again, and nothing else may use them.
    indices = derived(replace(site, dtype=torch.int64), lambda _: site.refuse("'s indices"))
    return values, indices


@translates("max_pool2d_with_indices_backward", "max_pool3d_with_indices_backward")
def _largest_backward(site: Site, dy: Symbolic, *_: Any) -> Symbolic:
    pool = _Pool(site, dy.shape)
    selection = Selection(pool.taps(-math.inf), dy.rank, 1, True, True)
    chosen = selection.tensor(dy.shape, torch.int64, selection.index)
    return pool.spread(
        lambda at, tap: where(step("equal", chosen.at(at), tap.step()), dy.at(at), 0)
    )
