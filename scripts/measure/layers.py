"""Runs a suite on PyTorch's and Liger's norms, gated units, RoPE and cross-entropy.

python scripts/measure/layers.py [SUITE [NAME...]]

Liger's kernels need a GPU and the package liger-kernel.
"""

import collections
import sys

import torch
import ulpwise
from ulpwise import Declined, pytorch
from ulpwise.pytorch._layers import _cross_entropy, gradients, require_one_type


def on(op, contract=""):
    return ulpwise.kernel(op, framework="torch", contract=contract)


def liger():
    from liger_kernel import ops

    return ops


def require(condition, reason):
    if not condition:
        raise Declined(reason)


def norm_inputs(x, *parameters):
    require(all(each is not None for each in parameters), "it needs its parameters")
    require(0 < x.shape[-1] <= 65536 and x.numel(), "its rows have 1 to 65,536 elements")
    require_one_type(x, *parameters)


def rms(x, weight, eps, offset, mode):
    norm_inputs(x, weight)
    return liger().LigerRMSNormFunction.apply(x, weight, eps, float(offset), mode, False)


def rms_kernels(mode, contract):
    def forward(x, weight, eps, weight_offset, outputs):
        require(outputs == ["y"], "it gives y alone")
        return rms(x, weight, eps, weight_offset, mode)

    def backward(x, weight, dy, eps, weight_offset, outputs):
        inputs = {"x": x, "weight": weight, "eps": eps, "offset": weight_offset, "mode": mode}
        return gradients(rms, dy, outputs, **inputs)

    return {
        f"liger rms-norm, {mode}": on("rms-norm", contract)(forward),
        f"liger rms-norm-backward, {mode}": on("rms-norm-backward", contract)(backward),
    }


def layer(x, weight, bias, eps):
    norm_inputs(x, weight, bias)
    return liger().LigerLayerNormFunction.apply(x, weight, bias, eps)


@on("layer-norm")
def layer_norm(x, weight, bias, eps, outputs):
    require(outputs == ["y"], "it gives y alone")
    return layer(x, weight, bias, eps)


@on("layer-norm-backward")
def layer_norm_backward(x, weight, bias, dy, eps, outputs):
    return gradients(layer, dy, outputs, x=x, weight=weight, bias=bias, eps=eps)


@on("glu")
def glu(x, up, activation):
    require(activation in ("silu", "gelu-tanh"), "it has SwiGLU and GeGLU")
    norm_inputs(x, up)
    function = (
        liger().LigerSiLUMulFunction if activation == "silu" else liger().LigerGELUMulFunction
    )
    # Its backward pass writes over these.
    return function.apply(x.clone(), up.clone())


@on("glu-backward")
def glu_backward(x, up, dy, activation, outputs):
    return gradients(glu, dy, outputs, x=x, up=up, activation=activation)


@on("rope")
def rope(x, cos, sin):
    require(cos is not None and x.ndim == 4 and x.numel(), "it takes tables and four axes")
    require(2 * cos.shape[-1] == x.shape[-1], "it rotates the whole head")
    cos, sin = (torch.cat([t, t], -1)[..., : x.shape[2], :] for t in (cos, sin))
    cos, sin = (t if t.ndim == 3 else t[None] for t in (cos, sin))
    return liger().LigerRopeFunction.apply(x.clone(), x.detach().clone(), cos, sin)[0]


@on("rope-backward")
def rope_backward(dy, cos, sin):
    return gradients(lambda x: rope(x, cos, sin), dy.clone(), ["dx"], x=dy)


def fused_loss(x, labels, ignore_index, label_smoothing, softcap, loss_reduction):
    from liger_kernel.transformers.functional import liger_cross_entropy

    require(x.numel(), "it needs a row")
    loss = liger_cross_entropy(
        x.reshape(-1, x.shape[-1]).clone(),
        labels.reshape(-1).contiguous(),
        ignore_index=ignore_index,
        label_smoothing=float(label_smoothing),
        softcap=softcap,
        reduction=loss_reduction,
    )
    return loss.reshape(labels.shape) if loss_reduction == "none" else loss


def loss_kernels(name, function, contract):
    """For a function whose loss has the type of its logits."""

    def forward(x, labels, ignore_index, label_smoothing, softcap, loss_reduction, outputs):
        require(outputs == ["loss"], "it gives the loss alone")
        return function(x, labels, ignore_index, label_smoothing, softcap, loss_reduction)

    def backward(x, labels, dloss, ignore_index, label_smoothing, softcap, loss_reduction):
        rest = labels, ignore_index, label_smoothing, softcap, loss_reduction
        return gradients(lambda x: function(x, *rest), dloss, ["dx"], x=x)

    return {
        f"{name} cross-entropy": on("cross-entropy", contract)(forward),
        f"{name} cross-entropy-backward": on("cross-entropy-backward", contract)(backward),
    }


def kernels():
    found = {}
    for op in ("rms_norm", "layer_norm", "glu", "rope", "cross_entropy"):
        for name in (op, f"{op}_backward"):
            found[f"pytorch.{name}"] = getattr(pytorch, name)
    found |= loss_kernels("unwidened", _cross_entropy, "rounded-log-probabilities,16-bit-scores")
    found |= rms_kernels("gemma", "") | rms_kernels("llama", "rounded-before-weight")
    for each in (layer_norm, layer_norm_backward, glu, glu_backward, rope, rope_backward):
        found[f"liger {each.op}"] = each
    return found | loss_kernels("liger", fused_loss, "")


def main(suite="standard", *names):
    for name, subject in kernels().items():
        if names and name not in names:
            continue
        records = [verdict.record for verdict in ulpwise.run_suite(subject, suite).verdicts]
        used = max((float(r["budget_used"]) for r in records if r["outcome"] == "pass"), default=0)
        counts = dict(collections.Counter(record["outcome"] for record in records))
        print(f"{name}: {counts}; passes use up to {used:.2f}", flush=True)
        for record in records:
            if record["outcome"] not in ("pass", "declined"):
                case = record["replay"].partition(" --")[2]
                print(
                    f"  {record['outcome']} {record['budget_used']} --{case}", record.get("reason")
                )


if __name__ == "__main__":
    main(*sys.argv[1:])
