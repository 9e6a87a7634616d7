"""Suites and sweeps for a kernel with a PyTorch reference: what its example inputs can become."""

import hashlib
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from . import _core
from ._checks import Verdict, as_text, verdict_of
from ._core import BadInput
from ._functions import Function, generated, map_tensors, name_of, named_inputs, tried
from ._kernel import Declined
from ._results import Results, results_of

Case = dict[str, Any]

# The first of each is the example's own.
VARIED: dict[str, list[Any]] = {
    "inputs": [
        *("example", "normal", "uniform", "positive", "heavy-tailed"),
        *("alternating", "repeated", "outliers", "integers"),
    ],
    "magnitude": [1, 2**-6, 2**4],
    "offset": [0, 8],
    "strides": ["example", "padded", "transposed"],
    "seed": [0],
}
MAGNITUDES = [2.0**power for power in range(-12, 13, 2)]


class Example:
    """The inputs, and the names of their free sizes."""

    def __init__(self, reference: Function, inputs: tuple[Any, ...], free: Any, fixed: Any) -> None:
        self.inputs, self.tensors = inputs, named_inputs(reference, inputs)
        self.fixed = [fixed] if isinstance(fixed, str) else list(fixed)
        self.dims: dict[str, list[str]] = {name: dims.split() for name, dims in dict(free).items()}
        for name in (*self.fixed, *self.dims):
            if name not in self.tensors:
                raise BadInput(f"'{name}' is not an input; choose from {', '.join(self.tensors)}")
        self.sizes: dict[str, int] = {}
        for name, dims in self.dims.items():
            shape = tuple(self.tensors[name].shape)
            if len(dims) != len(shape):
                raise BadInput(f"free names {len(dims)} sizes of '{name}', whose shape is {shape}")
            for size, extent in zip(dims, shape, strict=True):
                if size in VARIED or (
                    size != "_" and self.sizes.setdefault(size, extent) != extent
                ):
                    raise BadInput(f"'{size}' cannot name a size of {extent}: it is taken")

    def made(self, case: Case) -> tuple[Any, ...]:
        names = iter(self.tensors)
        reals = [
            n for n, x in self.tensors.items() if x.is_floating_point() and n not in self.fixed
        ]

        def varied(example: Any) -> Any:
            name = next(names)
            x = _resized(example.detach(), [case.get(size) for size in self.dims.get(name, [])])
            if name in reals:
                scaling = (case["magnitude"], case["offset"]) if name == reals[0] else (1, 0)
                x = _filled(x, name, case["inputs"], case["seed"], *scaling)
            return _laid_out(x, case["strides"]).requires_grad_(example.requires_grad)

        return tuple(map_tensors(varied, self.inputs))


def _resized(x: Any, extents: Sequence[int | None]) -> Any:
    """It repeats its elements, so indices and masks stay valid."""
    import torch

    for dim, extent in enumerate(extents):
        if extent is not None and extent != x.shape[dim]:
            x = x.index_select(dim, torch.arange(extent, device=x.device) % x.shape[dim])
    return x


def _filled(x: Any, name: str, family: str, seed: int, magnitude: float, offset: float) -> Any:
    """A family takes the example's rms, and its sign if it has no negative element."""
    import torch

    values = x.double()
    size = float(values.nan_to_num(0, 0, 0).square().mean().sqrt()) or 1.0
    if family != "example":
        made = generated(values, "normal" if family == "outliers" else family, name, seed)
        if family == "outliers":
            made.view(-1)[seed % 61 :: 61] *= 30
        made = made if family.startswith("integers") else made * size
        values = torch.where(values.isfinite(), made if (values < 0).any() else made.abs(), values)
    elif (magnitude, offset) == (1, 0):
        return x
    largest = torch.finfo(x.dtype).max
    scaled = (values * magnitude + offset * size * magnitude).clamp(-largest, largest)
    return torch.where(values.isfinite(), scaled, values).to(x.dtype)


def _laid_out(x: Any, strides: str) -> Any:
    if strides not in VARIED["strides"]:
        raise BadInput(f"unknown strides '{strides}'; choose from {', '.join(VARIED['strides'])}")
    if strides == "example" or x.ndim < 2:
        return x
    if strides == "transposed":
        return x.mT.contiguous().mT
    poison = float("nan") if x.is_floating_point() else 0
    return x.new_full((*x.shape[:-1], x.shape[-1] + 8), poison)[..., :-8].copy_(x)


def _cases(example: Example, keywords: dict[str, Any], over: str | None) -> Iterator[Case]:
    """Keys that are given are crossed. In a suite, each of the others then varies alone."""
    usual = VARIED | {
        size: list(dict.fromkeys([extent, 1, max(extent - 1, 1), extent + 1, 4 * extent + 3]))
        for size, extent in example.sizes.items()
    }
    given = {key: keywords.pop(key) for key in usual if keywords.get(key) is not None}
    given = {
        key: list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        for key, value in given.items()
    }
    if over is not None:
        if over not in ("magnitude", "offset", *example.sizes):
            raise BadInput(f"over must be magnitude, offset or a free size, not '{over}'")
        given.setdefault(over, MAGNITUDES if over == "magnitude" else sorted(usual[over]))
    for values in itertools.product(*given.values()):
        base = {key: usual[key][0] for key in usual} | dict(zip(given, values, strict=True))
        yield base
        for key in usual if over is None else ():
            yield from (base | {key: value} for value in usual[key][1:] if key not in given)


def _unjudged(outcome: str, reason: str, fields: dict[str, Any]) -> Verdict:
    record = {"format": 1, "outcome": outcome, "reason": reason, "budget_used": "nan", "causes": []}
    line = json.dumps(record | {"replay": ""} | fields)
    return verdict_of(line, outcome, _core.described(line))


def run_against(
    kernel: Function, reference: Function, inputs: tuple[Any, ...], keywords: dict[str, Any]
) -> Results:
    keywords = dict(keywords)
    example = Example(reference, inputs, keywords.pop("free", {}), keywords.pop("fixed", ()))
    if not example.tensors:
        raise BadInput("give example inputs after the reference")
    over, out, strict, backward = (
        keywords.pop(k, None) for k in ("over", "out", "strict", "backward")
    )
    verdicts = []
    for case in list(_cases(example, keywords, over)):
        keys = {key: as_text(value) for key, value in case.items()}
        words = [
            f"{key}={value}"
            for key, value in keys.items()
            if case[key] != VARIED.get(key, [None])[0]
        ]
        fields: dict[str, Any] = {
            "kernel": name_of(kernel),
            "name": " ".join(words) or "example",
            "problem": keys | {"op": "formula", "reference": name_of(reference)},
        }
        fields["id"] = hashlib.sha256(repr(fields["problem"]).encode()).hexdigest()[:16]
        if over is not None:
            series = " ".join(word for word in words if not word.startswith(f"{over}="))
            fields["sweep"] = {"key": over, "series": series, "value": float(case[over])}
        made = example.made(case)
        try:
            trial = tried(kernel, reference, made, bool(backward), case["seed"])
        except BadInput:
            raise
        except Declined as reason:
            verdicts.append(_unjudged("declined", str(reason), fields))
        except Exception as error:
            verdicts.append(_unjudged("crashed", f"{error!r}".splitlines()[0], fields))
        else:
            verdicts.append(trial.judged(keywords, **fields))
    return results_of(verdicts, out, bool(strict))
