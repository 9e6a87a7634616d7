"""Holds a trace to its reference's own result, so that no kernel is blamed for a mistranslation."""

import contextlib
import functools
import inspect
import math
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map

from .._core import BadInput
from .._trace import TraceOptions
from .._verdicts.checks import Verdict, amended
from .expected import Asked, Expected
from .launch import launch
from .observed import WrongResult
from .poison import POISONS
from .trees import Function, NamedArguments, name_of, tensors_in
from .values import KEYS, Problem
from .watch import same_bits

# A result is grossly off if it is this many budgets away, and has lost half of its digits.
GROSS_BUDGETS = 16
_UNREPEATABLE = "the reference gives another result when it is run again; its first was taken"
_FAILS_TOO = "the reference fails too"
_LIBRARIES = tuple(
    f"{each}{os.sep}" for each in (Path(torch.__file__).parent, Path(__file__).parents[1])
)


class Mistranslated(BadInput):
    def __init__(self, what: str, verdict: Verdict) -> None:
        output = next(filter(_is_gross, verdict.record["outputs"]))
        worst = output["worst"]
        super().__init__(
            f"cannot trace {what}: in {output['name']}{worst['position']} PyTorch gives "
            f"{float(worst['got']):.6g}, and ulpwise's formula {float(worst['exact']):.6g}. "
            "That is ulpwise's fault, and says nothing of the kernel; write that step another way"
        )


def _is_gross(output: dict[str, Any]) -> bool:
    if not output["elements_off"]:
        return False
    got, exact, used = (float(output["worst"][key]) for key in ("got", "exact", "budget_used"))
    half_of_the_digits = 2.0 ** {"fp64": -26, "fp32": -12}.get(output["type"], -5)
    return used > GROSS_BUDGETS and not abs(got - exact) < half_of_the_digits * abs(exact)


def _is_grossly_off(verdict: Verdict) -> bool:
    return any(map(_is_gross, verdict.record["outputs"]))


def is_near(got: Any, own: Any) -> bool:
    """In half of the digits. An element that has cancelled is held to the size of a usual one."""
    got, own = (y.view(torch.uint8) if y.dtype == torch.float4_e2m1fn_x2 else y for y in (got, own))
    if not (got.is_floating_point() and own.is_floating_point()):
        return bool((got.to(own.device).double() == own.double()).all())
    share = max(torch.finfo(y.dtype).eps for y in (got, own)) ** 0.5
    wide = torch.float64 if share < 2**-12 else torch.float32
    if got.dtype == own.dtype == torch.bfloat16 and not own.is_cpu:
        wide = own.dtype  # It has the range, and half the bytes.
    got, own = got.to(own.device).reshape(-1), own.reshape(-1)
    usual = float(own[:: len(own) // 4096 | 1].to(wide).abs().nan_to_num(0, 0).median())
    piece = 2**16 if own.is_cpu else 2**27  # It stays in the cache, or takes little memory.

    def are_near(x: Any, y: Any) -> bool:
        # allclose takes three times as many passes, for NaN and infinities.
        if (x - y).abs_().sub_(y.abs(), alpha=share).max() <= share * usual:
            return True
        return bool(torch.allclose(x, y, share, share * usual, equal_nan=True))

    pieces = zip(got.split(piece), own.split(piece), strict=True)
    return all(are_near(x.to(wide), y.to(wide)) for x, y in pieces if y.numel())


def is_as_traced(got: dict[str, Any], expected: Expected, names: Iterable[str]) -> bool:
    return all(is_near(got[name], expected.own[name]) for name in names if name in got)


def _own_result(
    reference: Function, expected: Expected, keeps_strides: bool = False
) -> dict[str, Any]:
    """With no tracer, which runs some operators in parts, and some gradients not at all."""
    with expected.modes(), torch.compiler.set_stance("force_eager"):
        return launch(reference, expected, POISONS[0], keeps_strides).outputs(expected)


def _judged(expected: Expected, own: dict[str, Any], how: dict[str, Any]) -> Verdict:
    return Problem(expected, own, how, "the reference").verdict(diagnose="false")


def _on_the_cpu_in_fp64(value: Any) -> Any:
    """Rounding then explains no difference, and nor does a fault of the GPU's kernel."""
    if isinstance(value, torch.Tensor):
        wide = value.detach().to("cpu", _on_the_cpu_in_fp64(value.dtype))
        return wide.requires_grad_(value.requires_grad)
    if isinstance(value, torch.dtype) and value.is_floating_point and value.itemsize > 1:
        return torch.float64
    return torch.device("cpu") if isinstance(value, torch.device) else value


def _source_line() -> str:
    frame = inspect.currentframe()
    while frame is not None and frame.f_code.co_name != "_searched":
        if not frame.f_code.co_filename.startswith(_LIBRARIES):
            return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"
        frame = frame.f_back
    return "the reference"


def _are_finite(values: Any) -> bool:
    return all(x.float().isfinite().all() for x in tensors_in(values) if x.is_floating_point())


class _Search(TorchFunctionMode):  # type: ignore[misc]
    """Judges each of PyTorch's calls alone, on the inputs that it really gets."""

    def __init__(self, backward: bool, how: dict[str, Any]) -> None:
        super().__init__()
        self._backward, self._how = backward, how
        self.mistranslated: Mistranslated | None = None
        self.excuse = ""  # The first way in which PyTorch itself strays from the formula.

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        computes_nothing = name_of(func) == "__get__" or "empty" in name_of(func)
        if self.mistranslated is not None or computes_nothing:
            return func(*args, **kwargs)
        place = f"{name_of(func).strip('_')}, at {_source_line()}"
        verdict = self._alone(func, args, kwargs)
        if verdict is not None and verdict.outcome == "fail":
            wide = self._alone(func, *tree_map(_on_the_cpu_in_fp64, (args, kwargs)))
            if wide is not None and _is_grossly_off(wide):
                self.mistranslated = Mistranslated(place, wide)
            self.excuse = self.excuse or f"PyTorch's {place}, is less accurate than its types say"
        was_finite = _are_finite((args, kwargs))
        result = func(*args, **kwargs)
        if verdict is not None and was_finite and not _are_finite(result):
            numbers = [x for x in (*args, *kwargs.values()) if isinstance(x, float)]
            if all(abs(x) < float("inf") for x in numbers):
                self.excuse = self.excuse or f"its {place}, overflows its type"
        return result

    def _alone(self, func: Any, args: Any, kwargs: Any) -> Verdict | None:
        """None for a call that computes nothing, or that cannot run so."""

        def operator(*args: Any, **kwargs: Any) -> Any:
            return func(*args, **kwargs)

        is_trained = self._backward and any(x.requires_grad for x in tensors_in((args, kwargs)))
        for backward in (True, False) if is_trained else (False,):
            with contextlib.suppress(Exception):
                expected = Expected(
                    operator, NamedArguments.of(operator, args, kwargs), Asked(backward)
                )
                return _judged(expected, _own_result(operator, expected), self._how)
        return None


def _searched(search: _Search, reference: Function, /, *args: Any, **kwargs: Any) -> Any:
    with search:
        return reference(*args, **kwargs)


def _follows_the_layout(got: dict[str, Any], expected: Expected) -> bool:
    """Whether `got` is what the reference gives where its inputs lie as they were given."""
    if all(x.is_contiguous() and not x.storage_offset() for x in expected.call.tensors.values()):
        return False
    with contextlib.suppress(Exception):
        own = _own_result(expected.reference, expected, keeps_strides=True)
        is_alike = all(is_near(y, own[name]) for name, y in got.items())
        return is_alike and not is_as_traced(own, expected, expected.returned.values())
    return False


def _variant(expected: Expected, variant: TraceOptions) -> dict[str, Any] | None:
    """The reference's result. None if it cannot run so."""
    other = expected.varied(variant)
    return other.own if other else None


def _lines(sites: Iterable[Any]) -> str:
    return ", ".join(list(dict.fromkeys(site.source for site in sites))[:4])


def _is_from_a_lost_error(expected: Expected, got: dict[str, Any]) -> bool:
    """Whether numbers that became constants, off in half of their digits, move the result so far.

    With nothing in `got`, whether they change its shape.
    """
    share, own = 2.0 ** (-5 if expected.trace.has_16_bit_steps() else -12), expected.own
    runs = [run for side in (-1, 1) if (run := _variant(expected, TraceOptions(side * share)))]
    if any(name not in run or run[name].shape != own[name].shape for run in runs for name in own):
        return True
    moved = [name for name in got if not all(same_bits(run[name], own[name]) for run in runs)]
    for name in moved:
        y, middle = got[name].to(own[name].device).double(), own[name].double()
        reach = torch.stack([run[name].double() - middle for run in runs]).abs().amax(0)
        nearest = torch.where((y - middle).abs() <= reach, y, middle)
        if not is_near(got[name], nearest.to(own[name].dtype)):
            return False
    return bool(moved) and is_as_traced(got, expected, got.keys() - moved)


def lost_error(expected: Expected, got: dict[str, Any]) -> str | None:
    """Why the budgets may be too narrow for `got`."""
    if not (expected.trace.exits and _is_from_a_lost_error(expected, got)):
        return None
    return (
        f"a number from item(), at {_lines(expected.trace.exits)}, goes through Python code such "
        "as math.sqrt, where its rounding error cannot be followed; keep it a tensor"
    )


def _require_any_order(expected: Expected, got: dict[str, Any], how: dict[str, Any]) -> None:
    """No kernel is to fail for its order in an unsorted top-k."""
    if not expected.trace.unsorted or not (run := _variant(expected, TraceOptions(reverses=True))):
        return
    if _is_grossly_off(_judged(expected, {name: run[name] for name in got}, how)):
        raise BadInput(
            f"cannot trace topk, at {_lines(expected.trace.unsorted)}: the result depends on its "
            "order, which sorted=False leaves open; return its indices as they are too, or sort"
        )


def _require_written(expected: Expected, verdict: Verdict) -> None:
    """The formula takes what the reference leaves unwritten for NaN, which is no kernel's fault."""
    off = [output for output in verdict.record["outputs"] if output["elements_off"]]
    if not expected.trace.empties or not any(math.isnan(float(y["worst"]["exact"])) for y in off):
        return
    nans, ones = (_variant(expected, TraceOptions(blank=blank)) or {} for blank in (math.nan, 1.0))
    for name in [y["name"] for y in off if y["name"] in nans.keys() & ones.keys()]:
        if (places := (nans[name].isnan() & ~ones[name].isnan()).nonzero()).numel():
            raise BadInput(
                f"the reference's {name}{places[0].tolist()} comes from memory that it never "
                f"wrote, made at {_lines(expected.trace.empties)}; fill it, or leave that part out"
            )


def is_beyond_reference(verdict: Verdict) -> bool:
    """For a failure on inputs for which the reference's own result is not known to pass."""
    notes = verdict.record.get("notes", []) if verdict.outcome == "fail" else []
    return any(note.startswith((_FAILS_TOO, _UNREPEATABLE)) for note in notes)


def self_checked(
    verdict: Verdict, expected: Expected, got: dict[str, Any], how: dict[str, Any]
) -> Verdict:
    """With a note if the reference fails too. Raises Mistranslated."""
    # What is near a result that is within budget is not grossly off, and needs no judging.
    if verdict.outcome != "fail" and (expected.is_confirmed or is_as_traced(got, expected, got)):
        expected.is_confirmed = expected.keeper is not None and got.keys() == expected.wanted.keys()
        return verdict
    if verdict.outcome == "fail":
        _require_written(expected, verdict)
    # A kernel that agrees in half of the digits has taken the reference's path.
    is_far = verdict.outcome == "fail" and not is_as_traced(got, expected, got)
    how = {key: how[key] for key in (*KEYS, "oracle", "profile", "sample") if key in how}
    if verdict.outcome == "fail" and (reason := lost_error(expected, got)):
        return amended(verdict, outcome="inconclusive", reason=reason, causes=[], evidence=[])
    if is_far and _follows_the_layout(got, expected):
        raise BadInput(
            "the reference's result depends on where its inputs lie in memory, as with as_strided; "
            "give it the tensor that they are views of"
        )
    if is_far:
        _require_any_order(expected, got, how)
    notes = verdict.record.get("notes", [])
    try:
        own = _own_result(expected.reference, expected)
    except Exception:  # It keeps state that cannot be put back, such as an iterator.
        return amended(verdict, notes=[*notes, _UNREPEATABLE])
    if (own_verdict := _judged(expected, own, how)).outcome != "fail":
        return verdict
    if expected.trace.unsorted and not is_far:  # PyTorch's own order is not the formula's.
        _require_any_order(expected, got, how)
    search, is_gross = _Search(expected.asked.backward, how), _is_grossly_off(own_verdict)
    if is_gross:
        with contextlib.suppress(WrongResult):
            _own_result(functools.partial(_searched, search, expected.reference), expected)
    if search.mistranslated is not None:
        raise search.mistranslated
    forward = (*expected.returned.values(), *expected.written.values())
    if not search.excuse and not is_as_traced(own, expected, forward):
        return amended(verdict, notes=[*notes, _UNREPEATABLE])
    if not search.excuse and is_gross:
        raise Mistranslated(
            "the reference as a whole, though each operator alone is right", own_verdict
        )
    note = _FAILS_TOO if verdict.outcome == "fail" else "the reference itself fails"
    note += f", at {own_verdict.budget_used:.3g} times its budget"
    return amended(verdict, notes=[": ".join(filter(None, [note, search.excuse])), *notes])
