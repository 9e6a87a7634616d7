"""Functions of Liger, fla-core and FlagGems, their Triton kernels, and a reference for each."""

import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.nn import functional as F

Function = Callable[..., Any]


class Subject(NamedTuple):
    module: str
    kernels: list[str]
    call: Function  # It gets the module, and then the reference's arguments.
    reference: Function
    free: dict[str, str]  # The sizes of each tensor.
    sizes: dict[str, int]
    # By type, what the library's own test allows: atol and rtol, or a ratio of rms errors.
    tolerances: dict[str, tuple[float, float] | float]
    scalars: dict[str, float] = {}  # noqa: RUF012
    shaped: dict[str, Function] = {}  # noqa: RUF012
    keywords: dict[str, Any] = {"backward": True}  # noqa: RUF012
    # Past these sizes, one compilation or one trace would take the whole search.
    within: dict[str, tuple[int, int]] = {"cols": (1, 8200)}  # noqa: RUF012

    def function(self, **inputs: Any) -> Any:
        return self.call(importlib.import_module(self.module), **inputs)

    def example(self, dtype: str, device: str) -> dict[str, Any]:
        """Normal numbers, which `shaped` may turn into others."""
        torch.manual_seed(0)
        made = {}
        for name, sizes in self.free.items():
            x = torch.randn([self.sizes[size] for size in sizes.split()])
            x = self.shaped.get(name, torch.clone)(x)
            made[name] = x.to(device, getattr(torch, dtype) if x.is_floating_point() else None)
        return made | self.scalars


def rms_norm(x: Any, w: Any, eps: float) -> Any:
    h = x.float()
    return w * (h * torch.rsqrt(h.square().mean(-1, keepdim=True) + eps)).to(x.dtype)


def rope(q: Any, k: Any, cos: Any, sin: Any) -> Any:
    def turned(x: Any) -> Any:
        low, high = x.unbind(-2)
        return torch.cat([low * cos - high * sin, high * cos + low * sin], -1)

    return turned(q), turned(k)


def liger_rope(module: Any, q: Any, k: Any, cos: Any, sin: Any) -> Any:
    tables = (table.repeat(1, 2)[None] for table in (cos, sin))
    return module.LigerRopeFunction.apply(q.flatten(-2), k.flatten(-2), *tables)


def gated_recurrence(x: Any, g: Any, h: Any) -> Any:
    states = [h := g[:, t].exp() * h + x[:, t] for t in range(x.shape[1])]
    return torch.stack(states, 1), h


def gated_delta_rule(q: Any, k: Any, v: Any, g: Any, beta: Any, h: Any) -> Any:
    naive = importlib.import_module("fla.ops.gated_delta_rule.naive")
    return naive.naive_recurrent_gated_delta_rule(q, k, v, beta, g, None, h, True)


def token_shift(x: Any, cache: Any) -> Any:
    return torch.cat([cache[:, None], x[:, :-1]], 1) - x, x[:, -1].clone()


# No size is a multiple of a tile's, so that one input can show a mask's fault to any tolerance.
ROWS = {"rows": 37, "cols": 200}
PAIR = {"a": "rows cols", "b": "rows cols"}
IN_PLACE = {"backward": True, "overwrites": ["a", "b"]}
TOKENS = {"batch": 2, "tokens": 11, "heads": 3, "cols": 40}
LONGER = TOKENS | {"tokens": 75}
GEMS_TOLERANCES = {"float32": (1e-4, 1.3e-6), "bfloat16": (1e-4, 0.016)}

SUBJECTS = {
    "rms_norm": Subject(
        "liger_kernel.ops.rms_norm",
        ["_rms_norm_forward_kernel", "_rms_norm_backward_kernel"],
        lambda m, x, w, eps: m.LigerRMSNormFunction.apply(x, w, eps, 0.0, "llama", False),
        rms_norm,
        {"x": "rows cols", "w": "cols"},
        ROWS,
        {"float32": (1e-4, 1e-6), "bfloat16": (0.2, 0.02)},
        {"eps": 1e-6},
    ),
    "layer_norm": Subject(
        "liger_kernel.ops.layer_norm",
        ["_layer_norm_forward_kernel", "_layer_norm_backward_kernel"],
        lambda m, x, w, b, eps: m.LigerLayerNormFunction.apply(x, w, b, eps),
        lambda x, w, b, eps: F.layer_norm(x, w.shape, w, b, eps),
        {"x": "rows cols", "w": "cols", "b": "cols"},
        ROWS,
        {"float32": (1e-5, 1e-5), "bfloat16": (0.02, 0.02)},
        {"eps": 1e-6},
    ),
    "softmax": Subject(
        "liger_kernel.ops.softmax",
        ["_softmax_single_block_forward_kernel", "_softmax_single_block_backward_kernel"],
        lambda m, x: m.LigerSoftmaxFunction.apply(x),
        lambda x: x.softmax(-1),
        {"x": "rows cols"},
        ROWS,
        {"float32": (1e-5, 1e-5), "bfloat16": (0.05, 0.05)},
    ),
    "swiglu": Subject(
        "liger_kernel.ops.swiglu",
        ["_swiglu_forward_kernel", "_swiglu_backward_kernel"],
        lambda m, a, b, gain: m.LigerSiLUMulFunction.apply(a, b, gain),
        lambda a, b, gain: F.silu(a * gain) * b,
        PAIR,
        ROWS,
        {"float32": (1e-3, 1e-5), "bfloat16": (0.1, 0.01)},
        {"gain": 1.3},
        keywords=IN_PLACE,
    ),
    "geglu": Subject(
        "liger_kernel.ops.geglu",
        ["_geglu_tanh_forward_kernel", "_geglu_tanh_backward_kernel"],
        lambda m, a, b: m.LigerGELUMulFunction.apply(a, b),
        lambda a, b: F.gelu(a, approximate="tanh") * b,
        PAIR,
        ROWS,
        {"float32": (1e-5, 1e-5), "bfloat16": (0.01, 0.01)},
        keywords=IN_PLACE,
    ),
    "dynamic_tanh": Subject(
        "liger_kernel.ops.dyt",
        ["_dyt_fwd_kernel", "_dyt_bwd_kernel"],
        lambda m, x, alpha, w, b: m.LigerDyTFunction.apply(x, alpha, w, b),
        lambda x, alpha, w, b: w * torch.tanh(alpha * x) + b,
        {"x": "rows cols", "alpha": "_", "w": "cols", "b": "cols"},
        ROWS | {"_": 1},
        {"float32": (1e-5, 1e-5)},
    ),
    "rope": Subject(
        "liger_kernel.ops.rope",
        ["_triton_rope"],
        liger_rope,
        rope,
        {
            "q": "batch heads tokens _ cols",
            "k": "batch kv_heads tokens _ cols",
            "cos": "tokens cols",
            "sin": "tokens cols",
        },
        TOKENS | {"heads": 6, "kv_heads": 3, "_": 2, "cols": 20},
        {"float32": (1e-5, 1e-5), "bfloat16": (0.1, 1e-5)},
        shaped={"q": torch.Tensor.requires_grad_, "k": torch.Tensor.requires_grad_},
        keywords={"backward": True, "overwrites": ["q", "k", "dy0", "dy1"]},
        within={"heads": (1, 65), "kv_heads": (1, 65), "cols": (1, 130)},
    ),
    "cross_entropy": Subject(
        "liger_kernel.ops.cross_entropy",
        ["liger_cross_entropy_kernel"],
        lambda m, x, y: m.LigerCrossEntropyFunction.apply(x, y, None, -100, 0.0, 0.1)[0],
        lambda x, y: F.cross_entropy(x, y, label_smoothing=0.1),
        {"x": "rows cols", "y": "rows"},
        ROWS,
        {"float32": (1e-8, 1e-6)},
        shaped={"y": lambda y: (y.abs() * 997).long().remainder(ROWS["cols"]).where(y < 1, -100)},
        keywords={"backward": True, "overwrites": ["x"]},
        within={},
    ),
    "kl_div": Subject(
        "liger_kernel.ops.kl_div",
        ["_kldiv_kernel_forward"],
        lambda m, a, b: m.LigerKLDivLossFunction.apply(a, b, "batchmean", True),
        lambda a, b: F.kl_div(a.float(), b.float(), reduction="batchmean", log_target=True),
        PAIR,
        ROWS,
        {"float32": (1e-8, 1e-6), "bfloat16": (1e-8, 0.05)},
        shaped=dict.fromkeys(PAIR, lambda x: x.log_softmax(-1)),
        keywords={},
        within={},
    ),
    "l2norm": Subject(
        "fla.modules.norm.l2norm",
        ["l2norm_fwd_kernel", "l2norm_bwd_kernel"],
        lambda m, x, eps: m.l2norm(x, eps),
        lambda x, eps: x * torch.rsqrt(x.square().sum(-1, keepdim=True) + eps),
        {"x": "rows cols"},
        ROWS,
        {"float32": 0.005},
        {"eps": 1e-6},
    ),
    "hgrn": Subject(
        "fla.ops.hgrn.fused_recurrent",
        ["fused_recurrent_hgrn_fwd_kernel", "fused_recurrent_hgrn_bwd_kernel"],
        lambda m, x, g, h: m.fused_recurrent_hgrn(x, g, h, True),
        gated_recurrence,
        {"x": "batch tokens cols", "g": "batch tokens cols", "h": "batch cols"},
        TOKENS,
        {"float32": 0.005},
        shaped={"g": F.logsigmoid},
        within={"tokens": (1, 70)},
    ),
    "gated_delta_rule": Subject(
        "fla.ops.gated_delta_rule.fused_recurrent",
        ["fused_recurrent_gated_delta_rule_fwd_kernel"],
        lambda m, h, **rest: m.fused_recurrent_gdn(
            **rest, initial_state=h, output_final_state=True
        ),
        gated_delta_rule,
        dict.fromkeys(["q", "k"], "batch tokens heads keys")
        | {"v": "batch tokens heads cols", "h": "batch heads keys cols"}
        | dict.fromkeys(["g", "beta"], "batch tokens heads"),
        TOKENS | {"tokens": 5, "keys": 12, "cols": 20},
        {"float32": 0.002},
        shaped={"k": lambda k: F.normalize(k, dim=-1), "g": F.logsigmoid, "beta": torch.sigmoid},
        keywords={},
        within={"tokens": (1, 35), "keys": (1, 260)},
    ),
    "token_shift": Subject(
        "fla.modules.token_shift.ops",
        ["token_shift_fwd_kernel", "token_shift_bwd_kernel"],
        lambda m, x, cache: m.token_shift(x, cache=cache, output_cache=True),
        token_shift,
        {"x": "batch tokens cols", "cache": "batch cols"},
        LONGER,
        {"float32": 0.001},
    ),
    "cumsum": Subject(
        "fla.ops.utils.cumsum",
        ["chunk_global_cumsum_vector_kernel"],
        lambda m, x, scale: m.chunk_global_cumsum_vector(x, scale=scale),
        lambda x, scale: x.float().cumsum(1) * scale,
        {"x": "batch tokens heads cols"},
        LONGER,
        {"float32": 0.001, "bfloat16": 0.001},
        {"scale": 0.3},
        keywords={},
    ),
    "addmm": Subject(
        "fla.ops.utils.matmul",
        ["matmul_kernel"],
        lambda m, c, a, b: m.addmm(c, a, b),
        lambda c, a, b: a @ b + c,
        {"a": "batch m k", "b": "k n", "c": "m n"},
        {"batch": 2, "m": 70, "n": 50, "k": 100},
        {"float32": 0.005, "bfloat16": 0.005},  # It has no test; this is the usual ratio.
        keywords={},
        within={},
    ),
    "gems_log_softmax": Subject(
        "flag_gems.ops.log_softmax",
        ["log_softmax_kernel"],
        lambda m, x: m.log_softmax(x, 1),
        lambda x: x.log_softmax(1),
        {"x": "rows cols inner"},
        {"rows": 11, "cols": 300, "inner": 3},
        GEMS_TOLERANCES,
        keywords={},
    ),
    "gems_avg_pool": Subject(
        "flag_gems.ops.avg_pool2d",
        ["avg_pool2d_forward_kernel"],
        lambda m, x: m.avg_pool2d(x, 3, 2, 1, count_include_pad=False),
        lambda x: F.avg_pool2d(x, 3, 2, 1, count_include_pad=False),
        {"x": "batch channels height width"},
        {"batch": 2, "channels": 3, "height": 37, "width": 43},
        GEMS_TOLERANCES,
        keywords={},
        within={},
    ),
    "gems_tril": Subject(
        "flag_gems.ops.tril",
        ["_tril_kernel"],
        lambda m, x, diagonal: m.tril(x, diagonal),
        lambda x, diagonal: x.tril(diagonal),
        {"x": "batch rows cols"},
        {"batch": 2, "rows": 70, "cols": 50},
        {"float32": (0, 0)},
        {"diagonal": 1},
        keywords={},
    ),
}
