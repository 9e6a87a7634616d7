"""Calls of the catalogue's operations, which bring their own formulas and default contracts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from .indices import Index, Place, along, axes_in, with_index
from .operators import TYPES, Site, translates
from .reductions import run_along
from .steps import Axis, Step, step, unused_axis
from .symbolic import Symbolic, costly, derived

# For each of a tensor's last dimensions: the letter of the axis that the operation works along.
Letters = str


@dataclass
class Call:
    """The operation is given one row, or one head. Leading dimensions pass through it."""

    site: Site
    op: str
    keys: dict[str, Any]
    padding: int = 0  # Leading dimensions of 1 that the operation's tensors need.
    inputs: dict[str, tuple[Symbolic, Letters]] = field(default_factory=dict)

    def given(self, name: str, tensor: Symbolic | None, letters: Letters) -> "Call":
        if tensor is not None:
            self.inputs[name] = tensor, letters
        return self

    def _extents(self) -> dict[str, int]:
        extents: dict[str, int] = {}
        for tensor, letters in self.inputs.values():
            for letter, extent in zip(letters[::-1], tensor.shape[::-1], strict=False):
                extents[letter] = max(extent, extents.get(letter, 1))
        return extents

    def result(
        self, name: str, shape: Sequence[int], letters: Letters, dtype: Any, rounds: bool = True
    ) -> Symbolic:
        first = len(shape) - len(letters)

        def element(place: Place) -> Step:
            axes = dict(zip(letters, (index.axis() for index in place[first:]), strict=True))
            for letter, extent in self._extents().items():
                if letter not in axes:
                    used = axes_in(place) | {axis for axis in axes.values() if axis}
                    axes[letter] = unused_axis(extent, used) if extent > 1 else None

            def described(tensor_type: Any, letters: Letters) -> list[Axis | str]:
                dims = [*["1"] * self.padding, *(axes[letter] or "1" for letter in letters)]
                return [_type_name(tensor_type), str(len(dims)), *dims]

            words: list[Step | Axis | str] = [self.op]
            words += [str(word) for pair in self.keys.items() for word in pair]
            for each, (tensor, own) in self.inputs.items():
                run = (Index() if (axis := axes[a]) is None else along(axis) for a in own)
                value = tensor.at((*place[:first], *run))
                words += ["tensor", each, *described(tensor.dtype, own), value]
            words += ["result", name, *described(dtype, letters), "from", self.site.source]
            value = step("call", *words)
            return self.site.result(value, dtype) if rounds else value

        return Symbolic(tuple(shape), dtype, element, True, tuple(range(first, len(shape))))


def _type_name(dtype: Any) -> str:
    return TYPES.get(dtype, "bool" if dtype == torch.bool else "int64")


def _swapped(x: Symbolic, dim: int) -> Symbolic:
    """With `dim` and the last dimension exchanged."""
    order = list(range(x.rank))
    if x.rank == 0 or dim % x.rank == x.rank - 1:
        return x.reshaped(x.shape or (1,))
    order[dim], order[-1] = order[-1], order[dim]
    return x.moved([x.shape[d] for d in order], lambda place: [place[d] for d in order])


def summed_to(site: Site, x: Symbolic, shape: Sequence[int], dtype: Any) -> Symbolic:
    """The gradient of a tensor of that shape, which was broadcast to the shape of `x`."""
    padded = [*[1] * (x.rank - len(shape)), *shape]
    dims = [dim for dim in range(x.rank) if padded[dim] != x.shape[dim]]

    def element(place: Place) -> Step:
        run, axis = run_along(x, (Index(),) * (x.rank - len(shape)) + place, dims)
        return site.result(step("sum", x.at(run), axis) if dims else x.at(run), dtype)

    return Symbolic(tuple(shape), dtype, element, True)


@translates("_softmax", "_log_softmax")
def _softmax(site: Site, x: Symbolic, dim: int, _: bool) -> Symbolic:
    is_log, rows = "log" in site.inner, _swapped(x, dim)
    call = Call(site, "softmax", {"log": is_log}).given("x", rows, "n")
    result = call.result("y", rows.shape, "n", site.dtype)
    result.is_logarithm = is_log
    return _swapped(result, dim).reshaped(site.shape)


@translates("_softmax_backward_data", "_log_softmax_backward_data")
def _softmax_backward(site: Site, dy: Symbolic, y: Symbolic, dim: int, _: Any) -> Symbolic:
    if dy.dtype.itemsize == 2 and "log" not in site.inner and y.rank:
        # On a GPU, PyTorch stores the products before it sums them.
        products = derived(site, lambda at: site.result(dy.at(at) * y.at(at)), dy, y)

        def element(place: Place) -> Step:
            own = products.at(place)
            run, axis = run_along(products, place, [dim % y.rank])
            return site.result(own - y.at(place) * step("sum", products.at(run), axis))

        return costly(site, element)
    call = Call(site, "softmax-backward", {"log": "log" in site.inner})
    call.given("y", rows := _swapped(y, dim), "n").given("dy", _swapped(dy, dim), "n")
    return _swapped(call.result("dx", rows.shape, "n", site.dtype), dim).reshaped(site.shape)


def _norm(site: Site, op: str, eps: float, dims: int, **tensors: Symbolic | None) -> Call:
    call = Call(site, op, {"eps": repr(eps)})
    for name, tensor in tensors.items():
        if tensor is not None:
            outer, inner = tensor.shape[: tensor.rank - dims], tensor.shape[tensor.rank - dims :]
            call.given(name, tensor.reshaped((*outer, math.prod(inner))), "n")
    return call


def norm(site: Site, op: str, eps: float, dims: int, x: Symbolic, **parameters: Any) -> Symbolic:
    call = _norm(site, op, eps, dims, x=x, **parameters)
    return call.result("y", call.inputs["x"][0].shape, "n", site.dtype).reshaped(x.shape)


def norm_gradients(
    site: Site, op: str, eps: float, dims: int, dy: Symbolic, **inputs: Any
) -> list[Symbolic | None]:
    call = _norm(site, f"{op}-backward", eps, dims, dy=dy, **inputs)
    shape, gradients = call.inputs["x"][0].shape, list[Symbolic | None]()
    for name, tensor in inputs.items():
        if tensor is not None:
            each = call.result(f"d{name}", shape, "n", tensor.dtype, rounds=name == "x")
            each = each if name == "x" else summed_to(site, each, shape[-1:], tensor.dtype)
        gradients.append(None if tensor is None else each.reshaped(tensor.shape))
    return gradients


@dataclass(eq=False)
class _Statistic(Symbolic):
    """A layer norm's mean or rstd. Its backward pass is not told eps, and finds it here."""

    eps: float = 0


@translates("native_layer_norm")
def _layer_norm(site: Site, x: Symbolic, shape: Any, weight: Any, bias: Any, eps: float) -> Any:
    call = _norm(site, "layer-norm", eps, len(shape), x=x)
    outer = x.shape[: x.rank - len(shape)]

    def statistic(name: str) -> Symbolic:
        rows = call.result(name, outer, "", torch.float32)
        padded = (*outer, *[1] * len(shape))
        return _Statistic(padded, rows.dtype, lambda at: rows.at(at[: len(outer)]), eps=eps)

    y = norm(site, "layer-norm", eps, len(shape), x, weight=weight, bias=bias)
    return y, statistic("mean"), statistic("rstd")


@translates("native_layer_norm_backward")
def _layer_norm_backward(site: Site, dy: Symbolic, x: Symbolic, shape: Any, *rest: Any) -> Any:
    _, rstd, weight, bias, _ = rest
    if not isinstance(rstd, _Statistic):
        site.refuse(" without its forward pass")
    return norm_gradients(
        site, "layer-norm", rstd.eps, len(shape), dy, x=x, weight=weight, bias=bias
    )


def _attention(site: Site, op: str, q: Symbolic, k: Symbolic, v: Symbolic, mask: Any) -> Call:
    given = site.arguments
    if given.get("dropout_p"):
        site.refuse(" with dropout")
    keys = {"causal": "top-left"} if given.get("is_causal") else {}
    if given.get("scale") is not None:
        keys["scale"] = repr(float(given["scale"]))

    def by_query_head(x: Symbolic) -> Symbolic:
        if min(q.rank, x.rank) < 3 or x.shape[-3] in (1, q.shape[-3]) or q.shape[-3] == 1:
            return x
        dim, group = x.rank - 3, q.shape[-3] // x.shape[-3]
        shape = (*x.shape[:-3], q.shape[-3], *x.shape[-2:])
        return x.moved(shape, lambda place: with_index(place, dim, place[dim] // group))

    call = Call(site, op, keys, padding=2).given("q", q, "id")
    call.given("k", by_query_head(k), "jd").given("v", by_query_head(v), "je")
    return call.given("mask" if mask and mask.dtype == torch.bool else "bias", mask, "ij")


def attention(site: Site, *inputs: Any) -> Symbolic:
    return _attention(site, "sdpa", *inputs).result("o", site.shape, "ie", site.dtype)


def attention_gradients(site: Site, dy: Symbolic, *inputs: Any) -> list[Symbolic | None]:
    call = _attention(site, "sdpa-backward", *inputs).given("do", dy, "ie")
    extents = {"i": dy.shape[-2], "j": inputs[1].shape[-2]}
    gradients: list[Symbolic | None] = []
    for name, tensor in zip(("q", "k", "v", "bias"), inputs, strict=True):
        if name not in call.inputs:
            gradients.append(None)
            continue
        spread, letters = call.inputs[name]
        last = tuple(extents.values()) if name == "bias" else spread.shape[-2:]
        each = call.result(f"d{name}", (*dy.shape[:-2], *last), letters, tensor.dtype)
        shape = tensor.shape
        if spread.shape != shape:
            grouped = (shape[-3], spread.shape[-3] // shape[-3], *last)
            each, shape = each.reshaped((*dy.shape[:-3], *grouped)), (*shape[:-2], 1, *last)
        gradients.append(summed_to(site, each, shape, tensor.dtype).reshaped(tensor.shape))
    return gradients


FUSED_ATTENTION = [
    f"_scaled_dot_product_{kind}"
    for kind in (
        *("flash_attention_for_cpu", "flash_attention"),
        *("efficient_attention", "cudnn_attention"),
    )
]


def attention_inputs(arguments: dict[str, Any]) -> list[Any]:
    mask = arguments.get("attn_mask", arguments.get("attn_bias"))
    return [arguments["query"], arguments["key"], arguments["value"], mask]


# These are met where one of PyTorch's own functions calls attention.
@translates(*FUSED_ATTENTION)
def _fused_attention(site: Site, *_: Any, **__: Any) -> Any:
    return [attention(site, *attention_inputs(site.arguments))]


@translates(*(f"{name}_backward" for name in FUSED_ATTENTION))
def _fused_attention_backward(site: Site, dy: Symbolic, *_: Any, **__: Any) -> Any:
    return attention_gradients(site, dy, *attention_inputs(site.arguments))


def _cross_entropy(site: Site, op: str, x: Symbolic, labels: Symbolic) -> Call:
    keys = {name: site.arguments[name] for name in ("ignore_index", "label_smoothing")}
    # PyTorch's own works in the type of the logits from the log-softmax on.
    keys |= {"loss_reduction": site.arguments["reduction"], "contract": "rounded-log-probabilities"}
    return Call(site, op, keys).given("x", x, "rv").given("labels", labels, "r")


def cross_entropy(site: Site, x: Symbolic, labels: Symbolic) -> Symbolic:
    call = _cross_entropy(site, "cross-entropy", x, labels)
    result = call.result("loss", site.shape, "r"[: len(site.shape)], site.dtype)
    result.is_logarithm = True
    return result


def cross_entropy_gradients(site: Site, dy: Symbolic, x: Symbolic, labels: Symbolic) -> Any:
    call = _cross_entropy(site, "cross-entropy-backward", x, labels)
    return call.given("dloss", dy, "r"[: dy.rank]).result("dx", x.shape, "rv", x.dtype), None
