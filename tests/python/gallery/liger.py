"""Liger's kernels for the references that they are written to match. They need a GPU."""

import torch


def kernels():
    from liger_kernel.transformers import functional as liger

    def rope(q, k, angles):
        both = angles.repeat(1, 2).detach()[None]
        return liger.liger_rope(q, k, both.cos().to(q.dtype), both.sin().to(q.dtype))

    def distillation_loss(student, teacher):
        target = teacher.float().softmax(-1).detach()
        return liger.liger_kl_div(student.float().log_softmax(-1), target, reduction="batchmean")

    def capped_smoothed_loss(x, y):
        return liger.liger_cross_entropy(x.float(), y, label_smoothing=0.1, softcap=30.0)

    return {
        "llama_rms_norm": lambda x, w: liger.liger_rms_norm(x, w, 1e-6),
        "gemma_rms_norm": lambda x, w: liger.liger_rms_norm(x, w, 1e-6, 1.0, "gemma"),
        "add_rms_norm": lambda x, r, w: liger.liger_fused_add_rms_norm(x, r, w, 1e-6, 0.0, "gemma"),
        "layer_norm": lambda x, w, b: liger.liger_layer_norm(x, w, b, 1e-5),
        "group_norm_silu": lambda x, w, b: torch.nn.functional.silu(
            liger.liger_group_norm(x, w, b, 16, 4, 1e-6)
        ),
        "dynamic_tanh": liger.liger_dyt,
        "swiglu": liger.liger_swiglu,
        "geglu": liger.liger_geglu,
        "relu_squared": liger.liger_relu_squared,
        "softmax": liger.liger_softmax,
        "rope": rope,
        "cross_entropy": liger.liger_cross_entropy,
        "capped_smoothed_loss": capped_smoothed_loss,
        "linear_cross_entropy": liger.liger_fused_linear_cross_entropy,
        "distillation_loss": distillation_loss,
    }
