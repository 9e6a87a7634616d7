"""PyTorch's kernels, ready for run_suite() and sweep().

They use only calls that the ROCm build has too, where they reach hipBLASLt and the ROCm attention
kernels. `python -m ulpwise.pytorch` runs a suite on all that the machine has.
"""

import functools
import math
import warnings
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from .._kernels.autograd import backward_of
from .._kernels.kernel import Declined, kernel
from ._convolutions import conv, conv_backward, tuned_conv, tuned_conv_backward
from ._gemms import grouped_matmul, int4_matmul, int_matmul, matmul, moe, scaled_matmul
from ._layers import (
    cross_entropy,
    cross_entropy_backward,
    glu,
    glu_backward,
    layer_norm,
    layer_norm_backward,
    require_one_type,
    rms_norm,
    rms_norm_backward,
    rope,
    rope_backward,
)
from ._libraries import on_library

__all__ = [
    "blas_matmul",
    "ck_attention",
    "ck_matmul",
    "conv",
    "conv_backward",
    "cross_entropy",
    "cross_entropy_backward",
    "cudnn_attention",
    "cudnn_attention_backward",
    "efficient_attention",
    "efficient_attention_backward",
    "flash_attention",
    "flash_attention_backward",
    "flex_attention",
    "flex_attention_backward",
    "glu",
    "glu_backward",
    "grouped_matmul",
    "int4_matmul",
    "int_matmul",
    "layer_norm",
    "layer_norm_backward",
    "lt_matmul",
    "math_attention",
    "math_attention_backward",
    "matmul",
    "moe",
    "rms_norm",
    "rms_norm_backward",
    "rope",
    "rope_backward",
    "scaled_matmul",
    "softmax",
    "tuned_conv",
    "tuned_conv_backward",
]

attention_kernel = kernel("sdpa", framework="torch")


def _visible(diagonal: Any, key: Any, left: int | None, right: int | None) -> Any:
    seen = key >= 0
    if left is not None:
        seen = seen & (key >= diagonal - left)
    if right is not None:
        seen = seen & (key <= diagonal + right)
    return seen


def _are_aligned(*tensors: Any) -> bool:
    steps = [step * t.element_size() for t in tensors for step in t.stride() if step != 1]
    return all(place % 16 == 0 for place in [*steps, *(t.data_ptr() for t in tensors)])


def _attention_on(backend: Any, name: str) -> Any:
    def attention(
        q: Any, k: Any, v: Any, scale: float, align: str, layout: str,
        window_left: int | None, window_right: int | None, bias: Any, mask: Any,
        dropout: float | None = None,
    ) -> Any:  # fmt: skip
        require_one_type(q, k, v)
        if backend == SDPBackend.FLASH_ATTENTION and q.is_cuda and not _are_aligned(q, k, v):
            raise Declined("it would fault on data that is not aligned to 16 bytes")
        if layout == "bshd":
            q, k, v = (tensor.transpose(1, 2) for tensor in (q, k, v))
        queries, keys = q.shape[2], k.shape[2]
        offset = keys - queries if align == "bottom-right" else 0
        causal = (
            (window_left, window_right, offset) == (None, 0, 0) and bias is None and mask is None
        )
        if not causal and (window_left, window_right) != (None, None):
            rows, columns = (torch.arange(count, device=q.device) for count in (queries, keys))
            band = _visible(rows[:, None] + offset, columns[None, :], window_left, window_right)
            mask = band if mask is None else mask & band
        if bias is not None:
            mask = bias if mask is None else bias.masked_fill(~mask, -math.inf)
        try:
            with sdpa_kernel(backend), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                o = torch.nn.functional.scaled_dot_product_attention(
                    q,
                    k,
                    v,
                    mask,
                    dropout_p=dropout or 0.0,
                    is_causal=causal,
                    scale=scale,
                    enable_gqa=q.shape[1] != k.shape[1],
                )
        except RuntimeError as error:
            refusals = ("No available kernel", "No viable backend", "no kernel found")
            if any(refusal in str(error) for refusal in refusals):
                raise Declined("the back end does not take this call") from error
            raise
        return o.transpose(1, 2) if layout == "bshd" else o

    attention.__name__ = name
    return attention_kernel(attention)


flash_attention = _attention_on(SDPBackend.FLASH_ATTENTION, "flash_attention")
efficient_attention = _attention_on(SDPBackend.EFFICIENT_ATTENTION, "efficient_attention")
cudnn_attention = _attention_on(SDPBackend.CUDNN_ATTENTION, "cudnn_attention")
math_attention = _attention_on(SDPBackend.MATH, "math_attention")
ck_attention = on_library("ck_attention", flash_attention)


@functools.cache
def _compiled_flex() -> Any:
    from torch.nn.attention import flex_attention as flex

    return torch.compile(flex.flex_attention, dynamic=False)


@attention_kernel
def flex_attention(
    q: Any, k: Any, v: Any, scale: float, align: str,
    window_left: int | None, window_right: int | None, softcap: float | None,
) -> Any:  # fmt: skip
    require_one_type(q, k, v)
    if not q.is_cuda or min(q.shape[3], v.shape[3]) < 16 or k.shape[2] == 0:
        raise Declined("it is run only on a GPU, with some keys and heads of 16 or more")
    offset = k.shape[2] - q.shape[2] if align == "bottom-right" else 0
    plain = (window_left, window_right, softcap) == (None, None, None)

    def modify(score: Any, _batch: Any, _head: Any, row: Any, key: Any) -> Any:
        capped = score if softcap is None else softcap * torch.tanh(score / softcap)
        return torch.where(
            _visible(row + offset, key, window_left, window_right), capped, -math.inf
        )

    # Past its limit on recompiling, PyTorch would quietly run an unfused form instead.
    with torch._dynamo.config.patch(recompile_limit=1 << 16, accumulated_recompile_limit=1 << 16):
        return _compiled_flex()(
            q, k, v, None if plain else modify, scale=scale, enable_gqa=q.shape[1] != k.shape[1]
        )


flash_attention_backward = backward_of(flash_attention)
efficient_attention_backward = backward_of(efficient_attention)
cudnn_attention_backward = backward_of(cudnn_attention)
math_attention_backward = backward_of(math_attention)
flex_attention_backward = backward_of(flex_attention)


@kernel("softmax", framework="torch")
def softmax(x: Any, axis: int, log: bool) -> Any:
    return torch.log_softmax(x, axis) if log else torch.softmax(x, axis)


blas_matmul = on_library("blas_matmul", matmul)
lt_matmul = on_library("lt_matmul", matmul)
ck_matmul = on_library("ck_matmul", matmul)
