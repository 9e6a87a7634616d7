"""PyTorch's operators as operations of the catalogue."""

from collections.abc import Callable
from typing import Any

from .._core import BadInput

Problem = tuple[str, dict[str, Any]]

# These have no operation of their own, and are traced: each is its own reference.
TRACED = {
    *("mv", "addmv", "dot", "_scaled_mm", "_safe_softmax", "convolution", "convolution_backward"),
    *("addmv_", "addbmm", "addbmm_", "_addmm_activation"),
    *("nll_loss_forward", "nll_loss_backward", "nll_loss2d_forward", "nll_loss2d_backward"),
    *("mse_loss", "mse_loss_backward", "smooth_l1_loss", "smooth_l1_loss_backward"),
    *("huber_loss", "huber_loss_backward", "binary_cross_entropy_with_logits"),
    *("binary_cross_entropy", "binary_cross_entropy_backward"),
    *("native_group_norm", "native_group_norm_backward", "native_batch_norm", "cudnn_batch_norm"),
    *("native_batch_norm_backward", "cudnn_batch_norm_backward"),
    *("miopen_batch_norm", "miopen_batch_norm_backward"),
}
# An operator with one of these in its name is of a kind that a user expects to see judged.
KINDS = (
    "attention",
    "mm",
    "linear",
    "softmax",
    "norm",
    "loss",
    "conv",
    "rnn",
    "lstm",
    "transformer",
)


class Translator:
    def __init__(self) -> None:
        self._eps: dict[int, float] = {}  # By the address of the rstd that a norm saves.

    def rule_for(self, name: str) -> Callable[[str, dict[str, Any], Any], Problem] | None:
        if name in ("mm", "bmm", "addmm", "addmm_", "baddbmm", "baddbmm_"):
            return _gemm
        if name.removesuffix("_backward_data") in ("_softmax", "_log_softmax"):
            return _softmax
        if name.removesuffix("_backward") in ("native_layer_norm", "_fused_rms_norm"):
            return self._norm
        return _attention if name.startswith("_scaled_dot_product_") else None

    def _norm(self, name: str, given: dict[str, Any], result: Any) -> Problem:
        op = "layer-norm" if "layer" in name else "rms-norm"
        dims = len(given["normalized_shape"])
        tensors = {"x": given["input"], "weight": given["weight"], "bias": given.get("bias")}
        if name.endswith("backward"):
            op, eps = f"{op}-backward", self._eps.get(given["rstd"].data_ptr())
            gradients = zip(("dx", "dweight", "dbias"), result, strict=False)
            tensors |= {"dy": given["grad_out"], **dict(gradients)}
            if eps is None:
                raise BadInput("its forward pass, which gives eps, was outside the audit")
        else:
            usual = 2.0 ** (-52 if given["input"].element_size() == 8 else -23)
            eps = self._eps[result[-1].data_ptr()] = usual if given["eps"] is None else given["eps"]
            tensors["y"] = result[0]
        return op, {"eps": eps} | {n: x.flatten(-dims) for n, x in tensors.items() if x is not None}


def _gemm(_: str, given: dict[str, Any], d: Any) -> Problem:
    *added, a, b = (given[n] for n in ("self", "mat1", "mat2", "batch1", "batch2") if n in given)
    problem = {"a": a, "b": b, "d": d, "alpha": given.get("alpha")}
    if added and added[0].shape == d.shape[-1:] and given["beta"] == 1:
        return "gemm", problem | {"bias": added[0]}
    return "gemm", problem | ({"c": added[0].expand_as(d), "beta": given["beta"]} if added else {})


def _softmax(name: str, given: dict[str, Any], result: Any) -> Problem:
    keys = {"dim": given["dim"], "log": "log" in name}
    if "self" in given:
        return "softmax", keys | {"x": given["self"], "y": result}
    return "softmax-backward", keys | {
        "y": given["output"],
        "dy": given["grad_output"],
        "dx": result,
    }


def _attention(name: str, given: dict[str, Any], result: Any) -> Problem:
    if given.get("dropout_p"):
        raise BadInput("it has dropout, whose mask PyTorch does not return")
    # FlashAttention aligns its mask with the last key. Its namesake for the CPU does not.
    is_flash = name.removesuffix("_backward") == "_scaled_dot_product_flash_attention"
    corner = "bottom-right" if is_flash else "top-left"
    problem = {
        **{"q": given["query"], "k": given["key"], "v": given["value"]},
        "attn_mask": given.get("attn_mask", given.get("attn_bias")),
        **{key: given.get(key) for key in ("q_descale", "k_descale", "v_descale")},
        "causal": corner if given.get("is_causal") else None,
        "scale": given.get("scale"),
    }
    if "backward" not in name:
        return "sdpa", problem | {"o": result[0]}
    dy = next(value for key, value in given.items() if key.startswith("grad_out"))
    return "sdpa-backward", problem | {"do": dy, "dq": result[0], "dk": result[1], "dv": result[2]}
