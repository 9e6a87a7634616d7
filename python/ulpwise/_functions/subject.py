"""A kernel and its PyTorch reference, as the runner sees them. See python/references.cpp."""

import contextlib
import dataclasses
import errno
import hashlib
import json
import math
import os
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import torch

from .._arrays import Memory, flat_array, memory_of, span_of, to_numpy
from .._core import BadInput
from .._kernels.kernel import Declined, account_of_crash
from .._trace.memory import REALS, storable
from .._verdicts import observers
from .._verdicts.checks import Verdict, as_text, ranges_text
from .._verdicts.loans import BorrowedArrays
from .._verdicts.results import unjudged
from .departures import LAYOUTS, TYPES, Departure, Departures
from .expected import Expected
from .gradients import trained
from .judging import KEYWORDS, expect, judged, sorted_keywords, tried_afresh
from .launch import launch
from .observed import Observed
from .poison import POISONS, Guards
from .probes import needs_probing, probed
from .refusals import has_finite_inputs, has_finite_result, is_own_check, is_refusal, spares_the_gpu
from .scalars import scalar_like, scalars_of, with_arguments, with_scalars
from .self_check import is_beyond_reference
from .trees import Function, NamedArguments, dims_of, name_of

Keys = dict[str, str]
# Row-major elements, the strides that they are to have, and whether they start off alignment.
Placed = tuple[Memory, list[int], bool]

# The keys of any case, with the example's values. Ids depend on their order.
VARIED = {"inputs": "example", "magnitude": "1", "offset": "0", "strides": "example", "seed": "0"}
_DEPARTING = ("dtype", "shapes", "arguments")
_UNSET = ("aim", "indices", "probe", "varied", "within", *_DEPARTING)  # The example lacks these.
_INDEX_TYPES = (torch.bool, torch.uint8, torch.int8, torch.int32, torch.int64)
_MOST_PROBED = 4  # Failures of one run.
_GUARD = 64  # Elements after an input, in which a read or a write past its end shows.
_OWN_KEYWORDS = ("kwargs", "free", "fixed")
_REAL_TYPES = {name: dtype for dtype, name in REALS.items()}
_BY_WIDTH = {1: torch.uint8, 2: torch.bfloat16, 4: torch.int32, 8: torch.int64}


class Examined(NamedTuple):
    record: str
    is_undefined: bool = False  # The case lies outside what the reference is defined on.
    must_take: bool = False  # The kernel may decline it only if it declines that shape.


def _first_line(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0]


def _may_repeat_indices(expected: Expected) -> bool:
    """A sum or a maximum at a repeated index has one answer, but of several stores any may land."""
    combines = [
        bool(arguments[3]) if rule == "put" else len(arguments) > 4
        for rule, _, _, arguments, _ in expected.trace.memory.graph
        if rule in ("put", "scatter")
    ]
    return all(combines) if combines else not expected.written


def _is_gradient_at_nan(output: dict[str, Any], expected: Expected) -> bool:
    """A backward pass that branches on its input takes either side there, as PyTorch's own do."""
    is_forward = output["name"] in (*expected.returned.values(), *expected.written.values())
    return not is_forward and math.isnan(float(output["worst"]["exact"]))


def _carrier(dtype: Any) -> Any:
    """A type that the cases know, with the same bits."""
    return dtype if dtype in (*REALS, torch.bool, torch.int8) else _BY_WIDTH[dtype.itemsize]


def _tensor_like(example: Any, placed: Placed) -> Any:
    """Its gaps and what follows it hold NaN, unless they are most of its memory."""
    (kind, shape, _, address), strides, is_misaligned = placed
    dtype, span = _carrier(example.dtype), span_of((kind, shape, strides, address))
    if span == 0:
        return example.new_empty(shape)
    values = torch.from_numpy(flat_array(placed[0]).view("uint8")).view(dtype).view(shape)
    flat = torch.empty(span + is_misaligned + _GUARD, dtype=dtype, device=example.device)
    if span < 16 * values.numel():
        flat.fill_(float("nan") if example.dtype in REALS else 0)
    x = flat.as_strided(shape, strides, int(is_misaligned))
    once = tuple(slice(None if step else 1) for step in strides)
    x[once].copy_(values[once])
    return x.view(example.dtype)


def _apart_from_keys(sizes: str) -> str:
    """Each size becomes a key, and one such as `inputs` or `offset` is a key already."""
    return " ".join(f"{s}_size" if s.lower() in (*VARIED, *_UNSET) else s for s in sizes.split())


def _values_text(key: str, given: Any) -> str:
    """A line for each."""
    if isinstance(given, Mapping):
        return ranges_text(given)
    values = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not values:
        raise BadInput(f"{key} needs at least one value")
    texts = (as_text(each).removeprefix("torch.") for each in values)
    return "\n".join("none" if key in _DEPARTING and each == "example" else each for each in texts)


class Traced:
    """`run_options` names the keywords that are for the runner."""

    def __init__(
        self,
        kernel: Function,
        reference: Function,
        inputs: Any,
        keywords: dict[str, Any],
        run_options: Collection[str],
    ) -> None:
        self.kernel, self.reference = kernel, reference
        keywords = {name: value for name, value in keywords.items() if value is not None}
        kwargs, free, fixed = (keywords.pop(name, None) for name in _OWN_KEYWORDS)
        sizes = {size for each in (free or {}).values() for size in each.split()}
        free = {name: _apart_from_keys(each) for name, each in (free or {}).items()}
        if isinstance(within := keywords.get("within"), Mapping):
            keywords["within"] = {
                _apart_from_keys(n) if n in sizes else n: within[n] for n in within
            }
        varied = [
            *VARIED,
            *_UNSET,
            *(s for each in free.values() for s in each.split() if s != "_"),
        ]
        call = NamedArguments.of(reference, inputs, kwargs)
        taken = *varied, *run_options, *KEYWORDS
        numbers = [
            n for n, x in call.values.items() if isinstance(x, int | float) and n not in taken
        ]
        varied += numbers
        self.keys = {k: _values_text(k, keywords.pop(k)) for k in varied if k in keywords}
        options = {name: keywords.pop(name) for name in run_options if name in keywords}
        asked, self.how = sorted_keywords(keywords, *_OWN_KEYWORDS, *run_options, *varied)
        self.options = {name: as_text(each) for name, each in (self.how | options).items()}
        self.options.pop("save_failures", None)  # They are saved where they are judged.
        self.options |= {"name": name_of(kernel), "reference": name_of(reference)}
        self.options["asked"] = repr((asked.backward, asked.overwrites))

        # A reference that does not take the example is bad input, and starts no run.
        self.call = trained(call) if asked.backward else call
        expected = Expected(reference, self.call, asked)
        self.asked = dataclasses.replace(asked, where=expected.masks or None, resizes=True)
        self.code = kernel, reference, self.call.values, vars(self.asked)
        fixed = [fixed] if isinstance(fixed, str) else list(fixed or ())
        self._fixed, self._failures_probed = fixed, 0
        self._describe(free, [name for name in (*fixed, *expected.filled) if name not in numbers])
        self.scalars = scalars_of(expected, [*fixed, *taken])
        self._room = expected.trace.room()
        self.indices_may_repeat = _may_repeat_indices(expected)
        self._written = {*expected.written, *self.asked.overwrites}
        if "seconds" in options and observers.failures_folder() is None:
            folder = os.path.join(options.get("out", ""), "ulpwise-failures")
            self.how.setdefault("save_failures", folder)

    def _describe(self, free: dict[str, str], fixed: list[str]) -> None:
        tensors = self.call.tensors
        self._dims, self.extents = dims_of(self.call, free, fixed)
        types = [x.dtype for name, x in tensors.items() if name not in fixed and x.dtype in REALS]
        self._dtype = types[0] if types and types[0] in TYPES.values() else None
        self._typed = [name for name, x in tensors.items() if x.dtype == self._dtype]
        self.sizes = [(size.lower(), extent) for size, extent in self.extents.items()]
        self._arrays, self.tensors = [], []
        for name, x in tensors.items():
            self._arrays.append(to_numpy(x.detach().contiguous().view(_carrier(x.dtype))))
            is_fixed = name in fixed or x.dtype not in REALS
            holds_indices = name not in fixed and x.dtype in _INDEX_TYPES
            memory = memory_of(name, self._arrays[-1])
            roles = is_fixed, holds_indices, name in self._typed
            self.tensors.append((name, memory, list(x.stride()), self._dims[name], *roles))
        gpus = [torch.cuda.get_device_name(x.device) for x in tensors.values() if x.is_cuda]
        self.options["device"] = gpus[0] if gpus else "CPU"
        self.versions = {"torch": str(torch.__version__)}

    def departures(self) -> list[Departure]:
        found = Departures(
            self.kernel, self.reference, self.call, self._dims, self.extents, self._typed
        )
        read_only = [name for name in self._dims if name not in self._written]
        bounded = [each.partition(":")[0] for each in self.keys.get("within", "").split("+")]
        kept = *self._fixed, *self.extents, *self.keys, *bounded
        return found.all(kept, read_only, self.indices_may_repeat)

    def _has_other_type(self, keys: Keys) -> bool:
        return bool(self._dtype) and keys["dtype"] != REALS[self._dtype]

    def _case(self, keys: Keys) -> Keys:
        """The usual keys in their order, the sizes as the user spelt them, and then any other."""
        case = {key: keys[key] for key in VARIED} | {n: keys[n.lower()] for n in self.extents}
        known = {*VARIED, *dict(self.sizes), "op", "reference"}
        known |= set() if self._has_other_type(keys) else {"dtype"}
        known |= {n for n, own in self.scalars.items() if scalar_like(own, keys[n]) == own}
        return case | {key: value for key, value in keys.items() if key not in known}

    def id_of(self, keys: Keys) -> str:
        """Stored results have a number as Python wrote it: 4, or 4.0."""
        problem = self._case(keys) | {"op": "formula", "reference": name_of(self.reference)}
        for key in ("magnitude", "offset"):
            is_default_sweep = key == "magnitude" == self.options.get("over")
            written = self.keys[key].split() if key in self.keys else None
            if (real := repr(float(keys[key]))) in (written or [real] * is_default_sweep):
                problem[key] = real
        return hashlib.sha256(repr(problem).encode()).hexdigest()[:16]

    def name_of(self, keys: Keys) -> str:
        words = [f"{k}={v}" for k, v in self._case(keys).items() if v != VARIED.get(k)]
        return " ".join(words) or "example"

    def call_with(self, keys: Keys, tensors: dict[str, Placed]) -> NamedArguments:
        """With these in place of the example's own. An argument named as a free size follows it."""

        def varied(name: str, x: Any) -> Any:
            if name not in tensors:
                return x
            dtype = _REAL_TYPES[keys["dtype"]] if name in self._typed else x.dtype
            return _tensor_like(x.new_empty(0, dtype=dtype), tensors[name]).requires_grad_(
                x.requires_grad
            )

        scalars = {name: scalar_like(own, keys[name]) for name, own in self.scalars.items()}
        for size, extent in self.extents.items():
            if type(given := self.call.values.get(size)) is int and given == extent:
                scalars[size] = int(keys[size.lower()])
        call = with_scalars(self.call.mapped(varied) if tensors else self.call, scalars)
        return with_arguments(call, keys.get("arguments", ""))

    def _most_elements(self, keys: Keys) -> int | None:
        """For a step of the reference. The search knows only the size of the inputs, and a step
        may grow with the square of a size, or with an integer such as a factor of upsampling.
        """
        integers = {name: own for name, own in self.scalars.items() if type(own) is int}
        sizes = {name: max(extent, 2048) for name, extent in self.extents.items()}
        for usual, most in (integers, 0), (sizes, 2**26):
            if any(n not in self.keys and int(keys[n.lower()]) > usual[n] for n in usual):
                return max(most, self._room)
        return None

    def _expected(self, keys: Keys, tensors: dict[str, Placed]) -> Expected:
        most = self._most_elements(keys)
        asked = dataclasses.replace(self.asked, seed=int(keys["seed"]), most_elements=most)
        expected = expect(self.reference, self.call_with(keys, tensors), asked)
        if "stepped" in keys["strides"]:  # Autograd hands a kernel gradients of any layout.
            for name, dy in expected.incoming.items():
                expected.incoming[name] = torch.stack([dy, dy * torch.nan], -1)[..., 0]
        return expected

    def formula(self, keys: Keys, tensors: dict[str, Placed]) -> tuple[str, BorrowedArrays] | None:
        """As a stored formula, with its tensors. None if the reference does not take them."""
        with contextlib.suppress(Exception):
            expected = self._expected(keys, tensors)
            own = {name: y for name, y in expected.own.items() if y.numel()}
            traced = expected.trace.problem(expected.wanted, own, [])
            return traced.formula, BorrowedArrays(traced.tensors)
        return None

    def outputs(self, keys: Keys, tensors: dict[str, Placed]) -> BorrowedArrays | None:
        """The kernel's, but for gradients. None if it misbehaves, or the case is not taken."""
        with contextlib.suppress(Exception):
            expected = self._expected(keys, tensors)
            seen = launch(self.kernel, expected, POISONS[0])
            got = seen.outputs(expected)
            if seen.faults:
                return None
            forward = *expected.returned.values(), *expected.written.values()
            return BorrowedArrays(
                {name: storable(y, False) for name, y in got.items() if name in forward}
            )
        return None

    def _soak(self, expected: Expected, first: Observed, repeats: int) -> None:
        for count in range(1, repeats + 1):
            if not launch(self.kernel, expected, POISONS[0]).is_like(first):
                return first.faults.append(
                    ("not-repeatable", f"repeat {count} gave different bits from the first launch")
                )

    def _probed(
        self, verdict: Verdict, expected: Expected, diagnoses: bool, probes: bool
    ) -> Verdict:
        is_due = probes and verdict.outcome != "fail"
        if diagnoses and self._failures_probed < _MOST_PROBED and needs_probing(verdict):
            is_due, self._failures_probed = True, self._failures_probed + 1
        return probed(verdict, self.kernel, expected, self._fixed) if is_due else verdict

    def _crash(self, error: Exception, keys: Keys) -> Verdict:
        if not (is_own_check(error) and is_refusal(error)):
            return unjudged("crashed", account_of_crash(error))
        own = VARIED | {n: str(each) for n, each in (self.extents | self.scalars).items()}
        case = self._case(keys)
        words = [f'{k}="{own[k]}"' for k in case if k != "seed" and case[k] != own.get(k, case[k])]
        advice = (
            "the kernel's own check rejects this case; if it need not support it, raise "
            f"ulpwise.Declined there{', or pass ' if words else ''}{', '.join(words)}"
        )
        reason = account_of_crash(error)
        return unjudged("crashed", reason, causes=["rejected-input"], evidence=[advice])

    def examine(
        self,
        keys: Keys,
        tensors: dict[str, Placed],
        *,
        is_named: bool,
        is_speculative: bool,
        launches_once: bool,
        repeats: int,
        diagnoses: bool,
        saves: bool,
        probes: bool,
    ) -> Examined:
        fields = {"kernel": name_of(self.kernel), "id": self.id_of(keys)}

        def ending(outcome: str, reason: str, is_undefined: bool = False) -> Examined:
            record = json.dumps(unjudged(outcome, reason).record)
            return Examined(record, is_undefined and not is_named)

        try:
            expected = self._expected(keys, tensors)
        except BadInput as error:
            return ending("inconclusive", str(error))
        except Exception as error:
            is_resized = any(int(keys[size]) != extent for size, extent in self.sizes)
            reason = f"the reference raises {_first_line(error)}"
            return ending("inconclusive", reason, is_resized or is_speculative)
        if keys["inputs"] == "signed" and not (is_named or expected.is_defined):
            return ending("inconclusive", "the reference gives NaN", True)
        # However a kernel says that it does not take such a call, it has said so.
        is_departure = is_speculative and (
            self._has_other_type(keys)
            or "shapes" in keys
            or ":some" not in keys.get("arguments", ":some")  # An ignored label is no other call.
            or any(layout in keys["strides"] for layout in LAYOUTS)
        )
        try:
            poisons = POISONS[:1] if launches_once else POISONS
            # Some of PyTorch's modules leave their fast path under such a mode, so half go without.
            guards = Guards() if is_speculative and int(keys["seed"]) % 2 else None
            calls = [launch(self.kernel, expected, poison, guards=guards) for poison in poisons]
            self._soak(expected, calls[0], 0 if launches_once else repeats)
        except Declined as reason:
            return ending("declined", str(reason))
        except Exception as error:
            if is_speculative and isinstance(error, OSError) and error.errno == errno.ENOMEM:
                return ending("inconclusive", "there is too little memory for this case")
            may_refuse = is_speculative or (not is_named and is_own_check(error))
            if spares_the_gpu() if is_departure else may_refuse and is_refusal(error):
                # An assert on its own result, as that it is finite, must not hide a bug.
                is_plain = is_own_check(error) and not is_departure and "indices" not in keys
                must_take = is_plain and has_finite_result(expected) and has_finite_inputs(expected)
                return ending("declined", account_of_crash(error))._replace(must_take=must_take)
            has_other_scalar = bool(self._case(keys).keys() & self.scalars.keys())
            if (
                is_speculative
                and has_other_scalar
                and not has_finite_result(expected)
                and spares_the_gpu()
            ):
                return ending("inconclusive", "the reference is not finite with that scalar", True)
            return Examined(json.dumps(self._crash(error, keys).record))
        finally:
            # Each later launch would fill those gigabytes with poison.
            if "past-2^" in keys["strides"]:
                torch.cuda.empty_cache()
        how = self.how | ({} if saves else {"save_failures": False})
        try:
            verdict = judged(expected, calls, how | {"diagnose": diagnoses}, fields)
        except BadInput as error:
            if is_named:
                raise
            return ending("inconclusive", str(error))
        if is_departure and "wrong-result" in verdict.causes:
            return ending("declined", verdict.record["evidence"][0])
        off = [y for y in verdict.record.get("outputs", []) if y["elements_off"]]
        if is_speculative and off and all(_is_gradient_at_nan(y, expected) for y in off):
            return ending("inconclusive", "correct kernels disagree on a gradient at NaN", True)
        has_other_values = any(
            keys[key] != VARIED[key] for key in ("inputs", "magnitude", "offset")
        )
        is_chosen = is_speculative or (has_other_values and not is_named)
        if is_chosen and is_beyond_reference(verdict):
            return ending(
                "inconclusive", "the reference's own result is over the error budget", True
            )
        verdict = tried_afresh(verdict, self.kernel, expected, how)
        return Examined(json.dumps(self._probed(verdict, expected, diagnoses, probes).record))
