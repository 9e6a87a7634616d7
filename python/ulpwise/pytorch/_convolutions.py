"""PyTorch's convolution, which on a GPU is cuDNN's or MIOpen's."""

from typing import Any

import torch

from .._kernels.kernel import Declined, Kernel
from ._layers import gradients, require_one_type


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


def _both_passes(name: str, is_tuned: bool) -> tuple[Kernel, Kernel]:
    def settings(keys: dict[str, Any]) -> Any:
        """PyTorch lets cuDNN take fp32 as tf32, unless it is told not to."""
        return torch.backends.cudnn.flags(
            enabled=True,
            benchmark=is_tuned,
            deterministic=not is_tuned,
            allow_tf32=keys.get("math") == "tf32",
        )

    def forward(x: Any, w: Any, bias: Any, **keys: Any) -> Any:
        with settings(keys):
            return _convolve(x, w, bias, keys)

    def backward(x: Any, w: Any, bias: Any, dy: Any, outputs: list[str], **keys: Any) -> Any:
        with settings(keys):
            return gradients(_convolve, dy, outputs, x=x, w=w, bias=bias, keys=keys)

    forward.__name__, backward.__name__ = name, f"{name}_backward"
    return (
        Kernel(forward, "conv", "torch", deterministic=not is_tuned),
        Kernel(backward, "conv-backward", "torch", deterministic=not is_tuned),
    )


conv, conv_backward = _both_passes("conv", is_tuned=False)
# The library times its algorithms on each shape and takes the fastest, which may use atomics.
tuned_conv, tuned_conv_backward = _both_passes("tuned_conv", is_tuned=True)
