"""Operators that work on each element alone, conversions, and tensors made from nothing."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch

from .indices import Place
from .operators import RULES, Site, kept_in, translates
from .steps import Step, number, step, where
from .symbolic import Symbolic, derived, value_at


def _common_type(site: Site, operands: tuple[Any, ...]) -> Any:
    if site.dtype != torch.bool:
        return site.dtype
    tensors = [each for each in operands if isinstance(each, Symbolic)]
    reals = [each for each in tensors if each.dtype.is_floating_point]
    deciding = [each.dtype for each in [t for t in reals if t.rank] or reals]
    return functools.reduce(torch.promote_types, deciding) if deciding else torch.int64


def mapped(
    site: Site,
    function: Callable[..., Step],
    *operands: Any,
    rounds: bool = True,
    casts_numbers: bool = False,
) -> Symbolic:
    """PyTorch converts the tensors to their common type first, and some operators their numbers."""
    common = _common_type(site, operands)

    def converted(operand: Any, place: Place) -> Step:
        value = value_at(operand, place)
        if not isinstance(operand, Symbolic):
            value = kept_in(value, common) if casts_numbers else value
            return value if operand in (0, 1) else site.named(value, "constant of ")
        return value if operand.dtype in (common, torch.bool) else kept_in(value, common)

    def element(place: Place) -> Step:
        value = function(*(converted(operand, place) for operand in operands))
        return site.result(value) if rounds else site.named(value)

    return derived(site, element, *operands)


def _register(name: str, function: Callable[..., Step], **manner: bool) -> None:
    RULES[name] = lambda site, *operands: mapped(site, function, *operands, **manner)


def _verb(verb: str, *words: str) -> Callable[..., Step]:
    return lambda *operands: step(verb, *words, *operands)


def _is_less(x: Step, y: Step) -> Step:
    return step("less", x, y)


def _at_most(x: Step, y: Step) -> Step:
    return where(_is_less(x, y), 1, step("equal", x, y))


def _truth(x: Step) -> Step:
    return where(x, 1, 0)


for _name in (
    *("sqrt", "rsqrt", "exp", "exp2", "log", "log2"),
    *("tanh", "sigmoid", "erf", "erfc", "sin", "cos"),
):
    _register(_name, _verb(_name))
for _name in ("abs", "floor", "ceil", "trunc", "maximum", "minimum"):
    _register(_name, _verb(_name), rounds=False)
_register("neg", _verb("negate"), rounds=False)
_register("relu", lambda x: step("maximum", x, 0), rounds=False)
_register("sign", lambda x: _is_less(number(0), x) - _is_less(x, number(0)), rounds=False)
RULES["sgn"] = RULES["sign"]
_register("mul", _verb("multiply"))
_register("reciprocal", lambda x: number(1) / x)
_register("log10", lambda x: step("log", x) / step("log", 10))
_register("silu", _verb("activation", "silu"))
_register("silu_backward", lambda dy, x: dy * step("slope", "silu", x))
_register("ldexp", lambda x, n: x * step("exp2", n))
_register("lerp", lambda x, y, weight: x + (y - x) * weight)
_register("where", where, rounds=False)
_register("logical_not", lambda x: where(x, 0, 1))
_register("logical_and", lambda x, y: where(x, _truth(y), 0))
_register("logical_or", lambda x, y: where(x, 1, _truth(y)))
_register("logical_xor", lambda x, y: where(x, where(y, 0, 1), _truth(y)))
_register("isinf", lambda x: step("equal", step("abs", x), math.inf))
_register("isnan", lambda x: where(_at_most(number(-math.inf), x), 0, 1))
for _name, _compare in {
    "lt": _is_less,
    "gt": lambda x, y: _is_less(y, x),
    "le": _at_most,
    "ge": lambda x, y: _at_most(y, x),
    "eq": _verb("equal"),
    "ne": lambda x, y: where(step("equal", x, y), 0, 1),
}.items():
    _register(_name, _compare, casts_numbers=True)


@translates("bitwise_not", "bitwise_and", "bitwise_or", "bitwise_xor")
def _bitwise(site: Site, *operands: Any) -> Any:
    if site.dtype != torch.bool:
        site.refuse(" on integers that a rounding decides")
    kind = site.inner.removeprefix("bitwise_")
    return RULES[f"logical_{kind}"](site, *operands)


@translates("log1p", "expm1")
def _near_zero(site: Site, x: Symbolic) -> Symbolic:
    if site.operator == site.inner:
        return mapped(site, _verb(site.inner), x)
    # Inside an activation, such as softplus or ELU, kernels write it out.
    if site.inner == "log1p":
        return mapped(site, lambda a: step("log", a + 1), x)
    return mapped(site, lambda a: step("exp", a) - 1, x)


@translates("add")
def _add(site: Site, x: Any, y: Any, alpha: float = 1) -> Symbolic:
    if site.dtype == torch.bool:
        return mapped(site, _verb("maximum"), x, y)
    result = mapped(site, lambda a, b, c: a + b * c, x, y, alpha, casts_numbers=True)
    return result if alpha != 1 else mapped(site, _verb("add"), x, y, casts_numbers=True)


@translates("sub")
def _subtract(site: Site, x: Any, y: Any, alpha: float = 1) -> Symbolic:
    result = mapped(site, lambda a, b, c: a - b * c, x, y, alpha, casts_numbers=True)
    return result if alpha != 1 else mapped(site, _verb("subtract"), x, y, casts_numbers=True)


@translates("div")
def _divide(site: Site, x: Any, y: Any, rounding_mode: str | None = None) -> Symbolic:
    if rounding_mode is None:
        return mapped(site, _verb("divide"), x, y)
    return mapped(site, lambda a, b: step(rounding_mode, kept_in(a / b, site.dtype)), x, y)


@translates("pow")
def _power(site: Site, x: Any, y: Any) -> Symbolic:
    if not isinstance(y, Symbolic):
        # In 16 bits, PyTorch forms a cube and an inverse square from a stored square.
        if y == 3:
            return mapped(site, lambda a: kept_in(a * a, site.dtype) * a, x)
        if y == -2:
            return mapped(site, lambda a: number(1) / kept_in(a * a, site.dtype), x)
        return mapped(site, lambda a: step("power", a, repr(float(y))), x)
    if not isinstance(x, Symbolic) and x == 2:
        return mapped(site, _verb("exp2"), y)
    return mapped(site, lambda a, b: step("exp2", b * step("log2", a)), x, y, casts_numbers=True)


@translates("round")
def _round(site: Site, x: Symbolic, decimals: int = 0) -> Symbolic:
    if decimals:
        site.refuse(" with decimals")
    return mapped(site, _verb("nearest"), x, rounds=False)


@translates("clamp", "clamp_min")
def _clamp(site: Site, x: Symbolic, low: Any = None, high: Any = None) -> Symbolic:
    bounds = {"maximum": low, "minimum": high}
    verbs = [verb for verb, bound in bounds.items() if bound is not None]

    def clamped(value: Step, *limits: Step) -> Step:
        for verb, limit in zip(verbs, limits, strict=True):
            value = step(verb, value, limit)
        return value

    return mapped(site, clamped, x, *map(bounds.get, verbs), rounds=False, casts_numbers=True)


RULES["clamp_max"] = lambda site, x, high: _clamp(site, x, None, high)


# On a GPU, PyTorch computes these two in the tensors' own type, step by step.
@translates("tanh_backward")
def _tanh_backward(site: Site, dy: Symbolic, y: Symbolic) -> Symbolic:
    return mapped(site, lambda g, a: g * site.result(1 - site.result(a * a)), dy, y)


@translates("sigmoid_backward")
def _sigmoid_backward(site: Site, dy: Symbolic, y: Symbolic) -> Symbolic:
    return mapped(site, lambda g, a: site.result(g * site.result(1 - a)) * a, dy, y)


def _gelu_form(approximate: str) -> str:
    return "gelu-tanh" if approximate == "tanh" else "gelu-erf"


@translates("gelu")
def _gelu(site: Site, x: Symbolic, approximate: str) -> Symbolic:
    return mapped(site, _verb("activation", _gelu_form(approximate)), x)


@translates("gelu_backward")
def _gelu_backward(site: Site, dy: Symbolic, x: Symbolic, approximate: str) -> Symbolic:
    return mapped(site, lambda g, a: g * step("slope", _gelu_form(approximate), a), dy, x)


def converted(site: Site, x: Symbolic) -> Symbolic:
    """To the site's type and shape."""
    source, wanted = x.dtype, site.dtype

    def element(place: Place) -> Step:
        value = x.at(place)
        if wanted == torch.bool:
            return _truth(value)
        if not wanted.is_floating_point:
            return site.named(step("trunc", value)) if source.is_floating_point else value
        is_exact = source == torch.bool or (source.is_floating_point and source.itemsize == 1)
        if wanted == torch.float32 and source == torch.float64:
            return site.named(step("hold", value, "fp32"))
        return value if is_exact and wanted.itemsize > 1 else kept_in(value, wanted)

    if (source, x.shape) == (wanted, site.shape):
        return x
    are_floats = source.is_floating_point and wanted.is_floating_point
    if source == wanted or (are_floats and wanted.itemsize > source.itemsize):
        result = x.moved(site.shape, lambda place: place)
        result.dtype = wanted
        return result
    result = derived(site, lambda place: site.named(element(place)), x)
    result.is_logarithm = x.is_logarithm
    if not source.is_floating_point and not wanted.is_floating_point and wanted.itemsize > 1:
        result.selection = x.selection
    return result


RULES["_to_copy"] = RULES["clone"] = lambda site, x, **_: converted(site, x)
RULES["copy"] = lambda site, _, x, non_blocking: converted(site, x)


def _filled(site: Site, value: Any) -> Symbolic:
    if isinstance(value, Symbolic):
        return converted(site, value)
    is_plain = value in (0, 1, math.inf, -math.inf)
    return derived(site, lambda _: number(value) if is_plain else site.result(number(value)))


for _name, _value in {"zeros": 0, "ones": 1, "empty": math.nan}.items():
    for _form in ("{}", "{}_like", "new_{}", "{}_strided", "new_{}_strided", "{}_permuted"):
        RULES[_form.format(_name)] = lambda site, *_, value=_value, **__: _filled(site, value)
RULES["zero"] = RULES["_efficientzerotensor"] = RULES["zeros"]


@translates("full", "full_like", "new_full", "fill", "scalar_tensor")
def _full(site: Site, *arguments: Any, **_: Any) -> Symbolic:
    return _filled(site, arguments[-1])


@translates("arange")
def _arange(site: Site, *_: Any, **__: Any) -> Symbolic:
    start, stride = site.arguments.get("start", 0), site.arguments.get("step", 1)
    return derived(site, lambda place: site.result(place[0].step() * stride + start))
