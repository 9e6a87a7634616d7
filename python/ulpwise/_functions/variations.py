"""The cases of a suite or a sweep: what example inputs can become."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from .._core import BadInput
from .inputs import STRIDES, filled, laid_out, resized
from .trees import Call

Case = dict[str, Any]

# The first of each is the example's own.
VARIED: dict[str, list[Any]] = {
    "inputs": [
        *("example", "normal", "uniform", "positive", "heavy-tailed"),
        *("alternating", "repeated", "outliers", "integers"),
    ],
    "magnitude": [1, 2**-6, 2**4],
    "offset": [0, 8],
    "strides": STRIDES,
    "seed": [0],
}
MAGNITUDES = [2.0**power for power in range(-12, 13, 2)]


class Example:
    """The inputs, and the names of their free sizes."""

    def __init__(self, call: Call, free: Any, fixed: Iterable[str]) -> None:
        self.call, tensors = call, call.tensors
        if not tensors:
            raise BadInput("give example inputs after the reference")
        self.dims: dict[str, list[str]] = {name: dims.split() for name, dims in dict(free).items()}
        for name in (*fixed, *self.dims):
            if name not in tensors:
                raise BadInput(f"'{name}' is not an input; choose from {', '.join(tensors)}")
        self.reals = [n for n, x in tensors.items() if x.is_floating_point() and n not in fixed]
        self.sizes: dict[str, int] = {}
        for name, dims in self.dims.items():
            shape = tuple(tensors[name].shape)
            if len(dims) != len(shape):
                raise BadInput(f"free names {len(dims)} sizes of '{name}', whose shape is {shape}")
            for size, extent in zip(dims, shape, strict=True):
                if size in VARIED or (
                    size != "_" and self.sizes.setdefault(size, extent) != extent
                ):
                    raise BadInput(f"'{size}' cannot name a size of {extent}: it is taken")
        self.usual = VARIED | {
            size: list(dict.fromkeys([extent, 1, max(extent - 1, 1), extent + 1, 4 * extent + 3]))
            for size, extent in self.sizes.items()
        }
        # The families keep an input's sign, and on positive inputs the identity passes for a ReLU.
        if self.reals and not (tensors[self.reals[0]].double() < 0).any():
            self.usual["inputs"] = [*VARIED["inputs"], "signed"]
        # The keys that would change nothing in these inputs.
        self.idle = [] if self.reals else ["inputs", "magnitude", "offset"]
        self.idle += [] if any(x.ndim > 1 for x in tensors.values()) else ["strides"]
        self.usual |= {key: VARIED[key][:1] for key in self.idle}
        self.own = {key: values[0] for key, values in self.usual.items()}

    def made(self, case: Case) -> Call:
        def varied(name: str, example: Any) -> Any:
            x = resized(example.detach(), [case.get(size) for size in self.dims.get(name, [])])
            if name in self.reals[:1]:
                x = filled(x, name, case["inputs"], case["seed"], case["magnitude"], case["offset"])
            elif name in self.reals and case["inputs"] != "signed":
                x = filled(x, name, case["inputs"], case["seed"], 1, 0)
            return laid_out(x, case["strides"]).requires_grad_(example.requires_grad)

        return self.call if case == self.own else self.call.mapped(varied)

    def with_own_values(self, case: Case) -> Case:
        return self.own | {key: case[key] for key in ("strides", *self.sizes)}

    def cases(self, given: dict[str, Any], over: str | None) -> Iterator[tuple[Case, bool]]:
        """Each, and whether the user named it.

        Keys that are given are crossed. In a suite, each of the others then varies alone.
        """
        given = {
            key: list(each) if isinstance(each, Iterable) and not isinstance(each, str) else [each]
            for key, each in given.items()
        }
        for key, values in given.items():
            if not values or (key in self.sizes and min(values) < 1):
                raise BadInput(f"{key} needs at least one value, and no size is under 1")
        if over is not None and over not in ("magnitude", "offset", *self.sizes):
            raise BadInput(f"over must be magnitude, offset or a free size, not '{over}'")
        chosen = {}
        if over is not None and over not in given:
            chosen[over] = MAGNITUDES if over == "magnitude" else sorted(self.usual[over])
        crossed = given | chosen
        for key in self.idle:
            if crossed.get(key, self.usual[key]) != self.usual[key]:
                raise BadInput(f"these inputs have nothing that {key} would change")
        for values in itertools.product(*map(dict.fromkeys, crossed.values())):
            base = self.own | dict(zip(crossed, values, strict=True))
            yield base, all(base[key] == self.own[key] for key in chosen)
            for key in self.usual if over is None else ():
                others = [] if key in given else self.usual[key][1:]
                yield from ((base | {key: value}, False) for value in others)
