"""Tells a kernel that refuses a case from one that crashes on it."""

import contextlib
import dis
import traceback

import torch

from .._arrays import synchronise
from .._kernels.kernel import is_kernel_code
from .._trace.memory import REALS
from .expected import Expected


def is_refusal(error: Exception) -> bool:
    """Whether it comes from an `assert` or a `raise`, or a lack of memory, and not from a fault."""
    frame, place = None, error.__traceback__
    while place is not None:
        frame, place = place, place.tb_next
    is_raised = (
        frame is not None
        and frame.tb_frame.f_code.co_code[frame.tb_lasti] == dis.opmap["RAISE_VARARGS"]
    )
    is_raised = is_raised and not isinstance(error.__cause__, SystemExit)
    return is_raised or isinstance(error, torch.OutOfMemoryError)


def is_own_check(error: Exception) -> bool:
    """Of its arguments. A RuntimeError is how a wrapper reports a failed launch."""
    frame, _ = list(traceback.walk_tb(error.__traceback__))[-1]
    kinds = AssertionError, ValueError, TypeError, NotImplementedError
    return is_kernel_code(frame) and isinstance(error, kinds)


def spares_the_gpu() -> bool:
    with contextlib.suppress(RuntimeError):
        synchronise()
        return True
    return False


def has_finite_result(expected: Expected) -> bool:
    return all(y.double().isfinite().all() for y in expected.own.values() if y.is_floating_point())


def has_finite_inputs(expected: Expected) -> bool:
    reals = (x for x in expected.call.tensors.values() if x.dtype in REALS)
    return all(x.float().isfinite().all() for x in reals)
