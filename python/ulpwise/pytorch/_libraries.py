"""The vendors' libraries among which PyTorch chooses for one call."""

import contextlib
import dataclasses
import functools
import warnings
from collections.abc import Iterator
from typing import Any

import torch

from .._kernels.kernel import Declined, Kernel

# By a kernel's name, the setting in torch.backends.cuda and its value. On ROCm, cublas is rocBLAS
# and cublaslt is hipBLASLt.
LIBRARIES = {
    "blas_matmul": ("preferred_blas_library", "cublas"),
    "lt_matmul": ("preferred_blas_library", "cublaslt"),
    "ck_matmul": ("preferred_blas_library", "ck"),
    "ck_attention": ("preferred_rocm_fa_library", "ck"),
}


@contextlib.contextmanager
def preferring(setting: str, library: str) -> Iterator[None]:
    """Declines where PyTorch refuses the library, or puts another in its place."""
    prefer = getattr(torch.backends.cuda, setting, None)
    if not torch.cuda.is_available():
        raise Declined("it needs a GPU")
    if prefer is None or (library == "ck" and not torch.version.hip):
        raise Declined(f"this PyTorch has no {library}")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        before = prefer()
        try:
            taken = prefer(library).name.lower()
        except RuntimeError as error:
            raise Declined(str(error).splitlines()[0]) from error
    try:
        if taken != library:
            raise Declined(f"PyTorch takes {taken} for {library} on this GPU")
        yield
    finally:
        prefer(before)


def on_library(name: str, subject: Kernel) -> Kernel:
    @functools.wraps(subject.function)
    def function(*positional: Any, **keywords: Any) -> Any:
        with preferring(*LIBRARIES[name]):
            return subject(*positional, **keywords)

    function.__name__ = name
    return dataclasses.replace(subject, function=function)
