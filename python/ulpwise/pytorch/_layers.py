"""PyTorch's norms, gated units, rotations and cross-entropy, as models call them."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from .._kernels.kernel import Declined, kernel

ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "silu": functional.silu,
    "gelu-erf": functional.gelu,
    "gelu-tanh": functools.partial(functional.gelu, approximate="tanh"),
    "relu": functional.relu,
    "sigmoid": torch.sigmoid,
}


def require_one_type(*tensors: Any) -> None:
    if len({tensor.dtype for tensor in tensors if tensor is not None}) > 1:
        raise Declined("the inputs must have one type")


def gradients(
    function: Callable[..., Any], incoming: Any, outputs: list[str], **inputs: Any
) -> dict[str, Any]:
    """Those of `outputs`, each named d and the name of an input, by autograd."""
    for name in outputs:
        inputs[name[1:]] = inputs[name[1:]].detach().requires_grad_()
    result = function(**inputs)
    require_one_type(result, incoming)
    wanted = [inputs[name[1:]] for name in outputs]
    return dict(zip(outputs, torch.autograd.grad(result, wanted, incoming), strict=True))


def _only(outputs: list[str], **results: Any) -> dict[str, Any]:
    if missing := [name for name in outputs if name not in results]:
        raise Declined(f"it gives no '{missing[0]}'")
    return results


def _rms_norm(x: Any, weight: Any, residual: Any, eps: float) -> Any:
    require_one_type(x, weight, residual)
    return functional.rms_norm(x if residual is None else x + residual, x.shape[-1:], weight, eps)


@kernel("rms-norm", framework="torch")
def rms_norm(x: Any, weight: Any, residual: Any, eps: float, outputs: list[str]) -> Any:
    y = _rms_norm(x, weight, residual, eps)
    return _only(outputs, y=y, residual_out=x if residual is None else x + residual)


@kernel("rms-norm-backward", framework="torch")
def rms_norm_backward(
    x: Any, weight: Any, residual: Any, dy: Any, eps: float, outputs: list[str]
) -> Any:
    return gradients(_rms_norm, dy, outputs, x=x, weight=weight, residual=residual, eps=eps)


def _layer_norm(x: Any, weight: Any, bias: Any, residual: Any, eps: float) -> dict[str, Any]:
    require_one_type(x, weight, bias, residual)
    h = x if residual is None else x + residual
    y, mean, rstd = torch.native_layer_norm(h, x.shape[-1:], weight, bias, eps)
    return {"y": y, "mean": mean[..., 0].float(), "rstd": rstd[..., 0].float(), "residual_out": h}


@kernel("layer-norm", framework="torch")
def layer_norm(
    x: Any, weight: Any, bias: Any, residual: Any, eps: float, outputs: list[str]
) -> Any:
    return _only(outputs, **_layer_norm(x, weight, bias, residual, eps))


@kernel("layer-norm-backward", framework="torch")
def layer_norm_backward(
    x: Any, weight: Any, bias: Any, residual: Any, dy: Any, eps: float, outputs: list[str]
) -> Any:
    inputs = {"x": x, "weight": weight, "bias": bias, "residual": residual, "eps": eps}
    return gradients(lambda **given: _layer_norm(**given)["y"], dy, outputs, **inputs)


@kernel("glu", framework="torch")
def glu(x: Any, up: Any, activation: str) -> Any:
    require_one_type(x, up)
    return ACTIVATIONS[activation](x) * up


@kernel("glu-backward", framework="torch", contract="stored-activation")
def glu_backward(x: Any, up: Any, dy: Any, activation: str, outputs: list[str]) -> Any:
    return gradients(glu, dy, outputs, x=x, up=up, activation=activation)


@kernel("rope", framework="torch")
def rope(
    x: Any, cos: Any, sin: Any, positions: Any, pairs: str, base: float | None,
    rotary_dim: int | None, layout: str,
) -> Any:  # fmt: skip
    """Unfused, in the type that x and the tables promote to."""
    if x.ndim != 4:
        raise Declined("it takes four axes")
    heads = 1 if layout == "bhsd" else 2
    if positions is None:
        positions = torch.arange(x.shape[3 - heads], device=x.device)
    if base is not None:
        size = x.shape[-1] if rotary_dim is None else rotary_dim
        angles = positions[..., None] / base ** (torch.arange(0, size, 2, device=x.device) / size)
        cos, sin = angles.cos(), angles.sin()
    elif cos.ndim == 2:
        cos, sin = cos[positions], sin[positions]
    cos, sin = ((t if t.ndim == 3 else t[None]).unsqueeze(heads) for t in (cos, sin))
    wide, count = x.to(torch.promote_types(x.dtype, cos.dtype)), cos.shape[-1]
    halves = slice(0, count), slice(count, 2 * count)
    first, second = halves if pairs == "halves" else (slice(i, 2 * count, 2) for i in (0, 1))
    y = wide.clone()
    y[..., first] = wide[..., first] * cos - wide[..., second] * sin
    y[..., second] = wide[..., second] * cos + wide[..., first] * sin
    return y.to(x.dtype)


@kernel("rope-backward", framework="torch")
def rope_backward(
    dy: Any, cos: Any, sin: Any, positions: Any, pairs: str, base: float | None,
    rotary_dim: int | None, layout: str,
) -> Any:  # fmt: skip
    rest = cos, sin, positions, pairs, base, rotary_dim, layout
    return gradients(lambda x: rope(x, *rest), dy, ["dx"], x=dy)


def _cross_entropy(
    x: Any, labels: Any, ignore_index: int, label_smoothing: float, softcap: float | None,
    loss_reduction: str,
) -> Any:  # fmt: skip
    logits = x if softcap is None else torch.tanh(x / softcap) * softcap
    loss = functional.cross_entropy(
        logits.reshape(-1, x.shape[-1]),
        labels.reshape(-1).long(),
        ignore_index=ignore_index,
        reduction=loss_reduction,
        label_smoothing=label_smoothing,
    )
    return loss.reshape(labels.shape) if loss_reduction == "none" else loss


@kernel("cross-entropy", framework="torch")
def cross_entropy(
    x: Any, labels: Any, ignore_index: int, label_smoothing: float, softcap: float | None,
    loss_reduction: str, outputs: list[str], out_dtype: Any,
) -> Any:  # fmt: skip
    """On logits that were widened first. Left in 16 bits, they need rounded-log-probabilities."""
    rest = labels, ignore_index, label_smoothing, softcap, loss_reduction
    return _only(outputs, loss=_cross_entropy(x.float(), *rest).to(out_dtype))


@kernel("cross-entropy-backward", framework="torch")
def cross_entropy_backward(
    x: Any, labels: Any, dloss: Any, ignore_index: int, label_smoothing: float,
    softcap: float | None, loss_reduction: str,
) -> Any:  # fmt: skip
    rest = labels, ignore_index, label_smoothing, softcap, loss_reduction
    return gradients(lambda x: _cross_entropy(x.float(), *rest), dloss.float(), ["dx"], x=x)
