"""One verdict from what a reference did and what a kernel did."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch

from .._core import BadInput
from .._trace.memory import REALS
from .._verdicts import observers
from .._verdicts.checks import JUDGING_OPTIONS, Verdict, amended
from .._verdicts.results import saved_if_failed, unjudged
from .expected import Asked, Expected
from .gradients import trained
from .launch import launch
from .observed import Observed, WrongResult
from .other_paths import Search, has_other_paths
from .poison import POISONS, holds_poison
from .probes import needs_probing, probed
from .rows import gradient_mask
from .self_check import lost_error, self_checked
from .storage import with_same_strides
from .trees import Function, NamedArguments, name_of
from .values import KEYS, Problem
from .watch import Fault, bits_of, changed_input, elements_text, same_bits

_ASKED = ("backward", "grad_outputs", "where", "overwrites")
KEYWORDS = (*JUDGING_OPTIONS, *KEYS, *_ASKED, "save_failures")
ZERO_INPUT = "an input and every output are all zeros, so a wrong kernel could pass too"
ZERO_GRADIENT = "the incoming gradients are all zeros, so a wrong backward pass would pass too"


def sorted_keywords(keywords: Mapping[str, Any], *others: str) -> tuple[Asked, dict[str, Any]]:
    """What is asked of the call, and how it is to be judged. `others` are named in a refusal."""
    given = {name: value for name, value in keywords.items() if value is not None}
    if unknown := [name for name in given if name not in KEYWORDS]:
        raise BadInput(
            f"unknown keyword '{unknown[0]}'; choose from {', '.join([*KEYWORDS, *others])}. The "
            f"functions' own go in kwargs={{'{unknown[0]}': ...}}"
        )
    asked = {name: given.pop(name) for name in _ASKED if name in given}
    if isinstance(asked.get("overwrites"), str):
        asked["overwrites"] = [asked["overwrites"]]
    if "grad_outputs" in asked:
        asked["backward"] = True
    return Asked(**asked), given


def expect(reference: Function, call: NamedArguments, asked: Asked) -> Expected:
    expected = Expected(reference, trained(call) if asked.backward else call, asked)
    if asked.backward and expected.masks:
        masks, inputs = dict(expected.masks), call.tensors
        # The trace knows its gradients' formulas, and not their values.
        own = launch(reference, expected, POISONS[0], keeps_strides=False)
        for of, gradient in own.gradients.items():
            mask = gradient_mask(gradient, masks) if of in inputs and gradient is not None else None
            if mask is not None:
                expected.masks[expected.gradient_name(of)] = mask
                expected.hide(expected.gradient_name(of), mask)
    return expected


def _idle_weights(expected: Expected) -> Iterator[str]:
    """No suite varies a module's weights, since a kernel may have packed or folded them."""
    for name, x in expected.state.parameters().items():
        if x.numel() > 1 and any(bool((x == value).all()) for value in (0, 1)):
            yield f"'{name}' is all {x.max():g}s, which hides how it is used; give it random values"


def _are_zeros(tensors: Iterable[Any]) -> list[bool]:
    """Of each that holds values. A mask holds none, nor do integers beside real numbers."""
    numbers = [x for x in tensors if x.numel() and x.dtype != torch.bool]
    numbers = [x.view(torch.uint8) if x.dtype == torch.float4_e2m1fn_x2 else x for x in numbers]
    return [not (x != 0).any() for x in [x for x in numbers if x.is_floating_point()] or numbers]


def _unshown(verdict: Verdict, reason: str) -> Verdict:
    """For a pass that says nothing of the kernel."""
    fields: dict[str, Any] = {"outcome": "inconclusive", "reason": reason}
    if tolerance := verdict.record.get("tolerance"):
        fields["tolerance"] = tolerance | {"outcome": "inconclusive"}
    return amended(verdict, **fields)


def _on_values(
    expected: Expected, got: dict[str, Any], how: dict[str, Any], fields: dict[str, Any]
) -> Verdict:
    problem = Problem(expected, got, how, fields["kernel"])
    verdict = problem.verdict()
    verdict = amended(verdict, gaps=[*verdict.gaps, *_idle_weights(expected)], **fields)
    if verdict and expected.incoming and all(_are_zeros(expected.incoming.values())):
        verdict = _unshown(verdict, ZERO_GRADIENT)
    elif (
        verdict
        and set(_are_zeros(got.values())) == {True}
        and any(_are_zeros(problem.operands.values()))
    ):
        verdict = _unshown(verdict, ZERO_INPUT)
    if not (expected.variant.turns or expected.variant.orders):  # PyTorch takes its own path.
        verdict = self_checked(verdict, expected, got, how)
    folder = how.get("save_failures")
    return saved_if_failed(verdict, folder, problem.tensors, problem.keys, problem.options)


def with_faults(verdict: Verdict, faults: list[Fault]) -> Verdict:
    """A failure, whatever the values were."""
    if not faults:
        return verdict
    record, causes = verdict.record, list(dict.fromkeys(faults))
    causes += zip(record["causes"], record.get("evidence", []), strict=True)
    return amended(
        verdict,
        outcome="fail",
        misbehaved=True,
        reason=record.get("reason", "")
        if verdict.outcome == "fail"
        else "it has a fault that is not a rounding error",
        causes=[name for name, _ in causes],
        evidence=[evidence for _, evidence in causes],
        notes=[note for note in record.get("notes", []) if not note.startswith("no known expl")],
    )


def _unwritten(first: dict[str, Any], second: dict[str, Any]) -> Iterator[Fault]:
    for name in [name for name in first if name in second]:
        kept = holds_poison(first[name], POISONS[0]) & holds_poison(second[name], POISONS[1])
        if kept.any():
            yield "never-written", f"the kernel never writes {elements_text(name, kept)}"


def _from_unset_memory(first: dict[str, Any], second: dict[str, Any]) -> Iterator[Fault]:
    """Free memory holds NaN in the first call alone."""
    for name in [name for name in first if name in second and first[name].dtype in REALS]:
        if (lost := first[name].float().isnan() & ~second[name].float().isnan()).any():
            source = "a buffer that nothing fills, or what lies outside a tensor"
            yield "uninitialised-read", f"{elements_text(name, lost)} depends on {source}"


def _missing_gradients(expected: Expected, seen: Observed, verdict: Verdict) -> Iterator[Fault]:
    off = {output["name"] for output in verdict.record["outputs"] if output["elements_off"]}
    for of, gradient in seen.gradients.items():
        if gradient is None and expected.gradient_name(of) in off:
            yield "missing-gradient", f"no gradient reaches '{of}'"


def _badness(verdict: Verdict) -> tuple[bool, bool, float]:
    return verdict.outcome == "fail", not verdict, verdict.budget_used


def _on_path(
    expected: Expected,
    calls: list[Observed],
    how: dict[str, Any],
    fields: dict[str, Any],
    forward: bool,
) -> Verdict:
    """Other bits on a second call are no fault, if they too are within budget."""
    faults = [fault for seen in calls for fault in seen.faults]
    try:
        gots = [seen.outputs(expected, forward) for seen in calls]
    except WrongResult as error:
        if "has shape" in str(error) and (reason := lost_error(expected, {})):
            return with_faults(unjudged("inconclusive", reason, **fields), faults)
        verdict = unjudged(
            "fail", "its result has another shape, type or structure than the reference's", **fields
        )
        return with_faults(verdict, [("wrong-result", str(error)), *faults])
    first, last = gots[0], gots[-1]
    verdict = _on_values(expected, first, how, fields)
    if first.keys() != last.keys() or not all(same_bits(y, last[n]) for n, y in first.items()):
        unwritten = list(_unwritten(first, last))
        faults += unwritten
        if not unwritten and "unexpected-nan" in verdict.causes:
            faults += list(_from_unset_memory(first, last))[:1]
        if not unwritten and verdict.outcome != "fail":
            again = _on_values(expected, last, how, fields)
            if again.outcome == "fail":
                faults.append(
                    ("not-repeatable", "a first call was within budget, and this one is not")
                )
            verdict = max(verdict, again, key=_badness)
    faults += _missing_gradients(expected, calls[0], verdict)
    if verdict and forward and expected.changes_nothing:
        reason = "the reference changes nothing here, so a kernel that does nothing would pass too"
        verdict = _unshown(verdict, reason)
    return with_faults(verdict, faults)


def judged(
    expected: Expected,
    calls: list[Observed],
    how: dict[str, Any],
    fields: dict[str, Any],
    forward: bool = True,
) -> Verdict:
    """Each call must match the whole of one path that a sound kernel may take."""
    fields = {"name": name_of(expected.reference)} | fields
    if not expected.trace.steering() and not expected.trace.rankings:
        return _on_path(expected, calls, how, fields, forward)
    unsaved = how | {"save_failures": False}
    on_trial = functools.partial(_on_path, how=unsaved, fields=fields, forward=forward)
    verdict, path = on_trial(expected, calls), expected
    is_open = verdict.outcome == "fail" and "never-written" not in verdict.causes
    if is_open and has_other_paths(expected, how):
        verdicts = []
        for seen in calls[:1] if calls[0].is_like(calls[-1]) else calls:
            path, verdict, excuse = Search(seen, forward, on_trial, how).of(expected)
            if excuse:
                verdict = with_faults(unjudged("inconclusive", excuse, **fields), seen.faults)
            verdicts.append(verdict)
            if verdict.outcome == "fail":
                calls = [seen]
                break
        verdict = max(verdicts, key=_badness)
    if verdict.outcome == "fail" and (how.get("save_failures") or observers.failures_folder()):
        return _on_path(path, calls, how, fields, forward)
    return verdict


def _shuffled(x: Any) -> Any:
    """The same values in other places, so that a reference is likely to be defined on them.

    Zeros, infinities and NaN stay where they are, as a mask's or a padding's must.
    """
    if x.dtype not in REALS or 0 in x.stride():
        return x
    fresh = with_same_strides(x.detach())
    values = fresh.float()
    moves = values.isfinite() & (values != 0)
    order = torch.randperm(int(moves.sum()), generator=torch.Generator().manual_seed(0))
    bits = fresh.view(getattr(torch, f"int{8 * x.element_size()}"))
    bits[moves] = bits[moves][order.to(x.device)]
    return fresh.requires_grad_(x.requires_grad)


def tried_afresh(
    verdict: Verdict, kernel: Function, expected: Expected, how: dict[str, Any]
) -> Verdict:
    """Less the causes that do not predict what the kernel gives for other inputs."""
    if not verdict.record.get("edits"):
        return verdict
    try:
        call = expected.call.mapped(lambda _, x: _shuffled(x))
        fresh = expect(expected.reference, call, expected.asked)
        got = launch(kernel, fresh, POISONS[0]).outputs(fresh)
        return Problem(fresh, got, how, name_of(kernel)).holding(verdict)
    except Exception as error:  # Either function may need what the shuffle has undone.
        note = f"the cause could not be confirmed: a second input raises {type(error).__name__}"
        return amended(verdict, notes=[*verdict.record["notes"], note])


def judge_kernel(
    kernel: Function, expected: Expected, how: dict[str, Any], **fields: Any
) -> Verdict:
    calls = [launch(kernel, expected, poison) for poison in POISONS]
    verdict = judged(expected, calls, how, {"kernel": name_of(kernel)} | fields)
    verdict = tried_afresh(verdict, kernel, expected, how)
    return probed(verdict, kernel, expected) if needs_probing(verdict) else verdict


def judge_observed(
    reference: Function,
    call: NamedArguments,
    seen: Observed,
    keywords: Mapping[str, Any],
    incoming: dict[str, Any] | None = None,
    **fields: Any,
) -> Verdict:
    """For a call that someone else made. With `incoming`, by dy, it judges the gradients alone."""
    asked, how = sorted_keywords(keywords)
    if asked.backward:
        raise BadInput("gradients need a kernel to call: use check_kernel")
    if incoming is not None:
        given = {name.removeprefix("d"): dy for name, dy in incoming.items()}
        asked = dataclasses.replace(asked, backward=True, grad_outputs=given)
        return judged(Expected(reference, call, asked), [seen], how, fields, forward=False)
    return judge_against(Expected(reference, call, asked), seen, how, **fields)


def judge_against(
    expected: Expected, seen: Observed, how: dict[str, Any], **fields: Any
) -> Verdict:
    inputs, asked = expected.call.tensors, expected.asked
    if unknown := seen.after.keys() - expected.state.names.values():
        raise BadInput(f"written: the reference has no '{min(unknown)}'")
    for path, name in expected.twins.items():
        if name not in seen.after and hasattr(seen.result.get(path), "shape"):
            seen.after[name] = seen.result[path]
    lacking = [name for name in expected.written if name not in seen.after]
    if needed := [name for name in lacking if name in inputs or not expected.returned]:
        raise BadInput(
            f"the reference writes to '{needed[0]}', so that is an output: give what the kernel "
            f"left there as written={{'{needed[0]}': ...}}, or list it in overwrites="
        )
    for name in seen.after.keys() & inputs.keys() - {*expected.written, *asked.overwrites}:
        before, now = inputs[name], seen.after[name]
        is_alike = (before.shape, before.dtype) == (now.shape, now.dtype)
        changes = bits_of(before) != bits_of(now) if is_alike else before.new_ones((), dtype=bool)
        if name not in seen.returned and (fault := changed_input(name, changes)):
            seen.faults.append(fault)
    verdict = judged(expected, [seen], how, {"kernel": "the output"} | fields)
    notes = [f"the reference also updates '{name}', which was not given" for name in lacking]
    return amended(verdict, notes=verdict.record.get("notes", []) + notes) if notes else verdict
