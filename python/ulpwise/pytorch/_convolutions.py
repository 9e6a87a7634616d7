"""PyTorch's convolution, which on a GPU is cuDNN's or MIOpen's."""

from typing import Any

import torch

from .._kernels.kernel import Declined, kernel
from ._layers import gradients, require_one_type


def _in_full_precision() -> Any:
    """PyTorch lets cuDNN take fp32 as tf32, unless it is told not to."""
    return torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)


def _convolve(x: Any, w: Any, bias: Any, keys: dict[str, Any]) -> Any:
    require_one_type(x, w, bias)
    stride, padding, dilation, extra = (
        [keys[f"{key}_{letter}"] for letter in "dhw"[2 - x.ndim :]]
        for key in ("stride", "padding", "dilation", "output_padding")
    )
    if any(more >= max(steps) for more, *steps in zip(extra, stride, dilation, strict=True)):
        raise Declined("output_padding must be under the stride or the dilation")
    channels = -1 if keys["layout"] == "nhwc" else 1
    x, w = x.movedim(channels, 1), w.movedim(channels, 1)
    window = stride, padding, dilation, keys["transposed"], extra, keys["groups"]
    return torch.convolution(x, w, bias, *window).movedim(1, channels)


@kernel("conv", framework="torch")
def conv(x: Any, w: Any, bias: Any, **keys: Any) -> Any:
    with _in_full_precision():
        return _convolve(x, w, bias, keys)


@kernel("conv-backward", framework="torch")
def conv_backward(x: Any, w: Any, bias: Any, dy: Any, outputs: list[str], **keys: Any) -> Any:
    with _in_full_precision():
        return gradients(_convolve, dy, outputs, x=x, w=w, bias=bias, keys=keys)
