"""Is this GPU kernel as accurate as its stated arithmetic allows, and if not, what is wrong?"""

from ._audit import Audit, audit
from ._core import BadInput
from ._core import version as __version__
from ._expect import expect
from ._functions import assert_function, assert_kernel, check_function, check_kernel, save_operation
from ._kernels.dropout import DropoutReport, check_dropout, recover_keep
from ._kernels.kernel import Declined, Kernel, kernel
from ._suites import SuiteCase, parametrize, run_suite, sweep
from ._verdicts.checks import (
    Verdict,
    assert_gemm,
    assert_sdpa,
    assert_sdpa_backward,
    assert_softmax,
    check,
    check_gemm,
    check_sdpa,
    check_sdpa_backward,
    check_softmax,
    reference,
    save_capture,
)
from ._verdicts.results import Results

__all__ = [
    "Audit",
    "BadInput",
    "Declined",
    "DropoutReport",
    "Kernel",
    "Results",
    "SuiteCase",
    "Verdict",
    "__version__",
    "assert_function",
    "assert_gemm",
    "assert_kernel",
    "assert_sdpa",
    "assert_sdpa_backward",
    "assert_softmax",
    "audit",
    "check",
    "check_dropout",
    "check_function",
    "check_gemm",
    "check_kernel",
    "check_sdpa",
    "check_sdpa_backward",
    "check_softmax",
    "expect",
    "kernel",
    "parametrize",
    "recover_keep",
    "reference",
    "run_suite",
    "save_capture",
    "save_operation",
    "sweep",
]
