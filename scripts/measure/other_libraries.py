"""References from other libraries' tests, unchanged, each with a sound kernel and a faulty one.

python scripts/measure/other_libraries.py FOLDER [--only REGEX] [--jobs N]

FOLDER holds checkouts of aiter, causal-conv1d, DeepGEMM, flashinfer and TransformerEngine. Their
functions are run, so it must be trusted. The sound kernel is what torch.compile makes of the
reference. The faulty one is the same with one argument slightly off.
"""

import __future__

import argparse
import ast
import collections
import contextlib
import copy
import functools
import math
import re
from pathlib import Path
from typing import Any

import torch
import ulpwise
from torch.utils._pytree import tree_leaves
from workers import Finding, findings


def real(*shape: int, size: float = 1) -> Any:
    return torch.randn(shape) * size


def half(*shape: int, size: float = 1) -> Any:
    return real(*shape, size=size).bfloat16()


def whole(low: int, high: int, *shape: int) -> Any:
    return torch.randint(low, high, shape, dtype=torch.int32)


def listed(*values: int) -> Any:
    return torch.tensor(values, dtype=torch.int32)


def shuffled(count: int) -> Any:
    return torch.randperm(count, dtype=torch.int32)


def experts(tokens: int) -> Any:
    return torch.rand(tokens, 4).topk(2).indices.int()


# By file and function: the place of the argument that the fault changes, and the arguments.
REFERENCES = {
    "test_pa_decode_sparse._sparse_attn_torch": lambda: (
        4, half(2, 4, 4, 64), half(2, 96, 64), real(4), whole(-1, 96, 2, 4, 32), 0.125,
    ),
    "run_newton_schulz.newton_schulz_reference": lambda: (
        0, real(32, 64, size=0.02), [(3.4445, -4.775, 2.0315)] * 5,
    ),
    "test_unified_moe_fuzz._bf16_reference": lambda: (
        4, half(32, 64), half(4, 64, 64, size=0.1), half(4, 64, 32, size=0.2), experts(32),
        torch.rand(32, 2).bfloat16(), 32,
    ),
    "test_causal_conv1d_update.causal_conv1d_update_with_indices_ref": lambda: (
        2, half(4, 64, 1), half(8, 64, 3), real(64, 4), real(64), "silu", shuffled(8)[:4],
    ),
    "test_causal_conv1d_update.causal_conv1d_update_ref": lambda: (
        2, half(4, 64, 2), half(4, 64, 8), real(64, 4), real(64), "silu", whole(0, 100, 4),
    ),
    "test_cute_dsl_decode._decode_reference_contiguous": lambda: (
        3, half(2, 1, 8, 64), half(2, 96, 2, 64), half(2, 96, 2, 64), 0.125, real(8),
    ),
    "mhc_ref.sinkhorn_knopp_asymmetric_exp_domain_torch": lambda: (0, real(64, 4, 4)),
    "test_trtllm_gen_attention_prefill.naive_ragged_attention": lambda: (
        5, half(40, 4, 64), half(90, 2, 64), half(90, 2, 64), listed(0, 15, 40), listed(0, 33, 90),
        0.125, True,
    ),
    "test_fmha_v2_prefill.attention_mla_ref_torch": lambda: (
        5, 2, half(2, 32, 2, 96), half(2, 64, 2, 96), half(2, 64, 2, 64), True, 0.1,
    ),
    "test_bgmv_moe_lora_delta._ref_fc1_delta_fused": lambda: (
        5, half(12, 64), half(2, 4, 8, 64), half(2, 4, 48, 8), experts(12), whole(-1, 2, 12), 0.5,
    ),
    "test_partial_cast.compute_partial_amax_reference": lambda: (
        0, half(3000), torch.zeros(128, 4).bfloat16(), torch.zeros(4, 128).bfloat16(), 64, 64, 500,
    ),
    "test_trtllm_cutlass_fused_moe._reference_humming_e8m0_weight_scale": lambda: (
        0, whole(110, 135, 4, 16, 8).to(torch.uint8),
    ),
    "test_causal_conv1d.causal_conv1d_ref": lambda: (
        1, half(2, 32, 50), half(32, 4), half(32), half(2, 32, 3), True,
    ),
    "test_trtllm_gen_mla.torch_reference_mla": lambda: (
        6, half(2, 2, 4, 80), half(8, 16, 80), shuffled(8).view(2, 4), listed(37, 64), 64, 16, 0.11,
        1.0, 16,
    ),
    "test_compile_rope.torch_rope_gptj": lambda: (
        2, half(32, 2, 4, 64), real(32, 32).cos().bfloat16(), real(32, 32).sin().bfloat16(),
    ),
    "test_moe_routing._ref_arbitrary_grouped": lambda: (
        8, half(32, 64), shuffled(64) % 8, 6, 8, 3, "sqrtsoftplus", real(64, size=0.1), True, 2.5,
    ),
    "test_pa_prefill_sparse._sparse_prefill_attn_torch": lambda: (
        8, half(3, 8, 64), half(64, 64), whole(-1, 64, 40), listed(0, 15, 15, 40), half(16, 64),
        whole(-1, 16, 12), listed(0, 2, 7, 12), real(8), 0.125,
    ),
    "test_bgmv_moe_lora_delta._ref_fc2_delta": lambda: (
        7, half(16, 32), shuffled(16), [half(2, 4, 8, 32)], [half(2, 4, 48, 8)], experts(8),
        torch.rand(8, 2), whole(-1, 2, 8), 0.5,
    ),
    "test_moe_topk_gating.ref_softmax": lambda: (
        3, half(32, 64), real(64, size=0.01), 4, 1.5, True,
    ),
    "test_recurrent_kda.naive_kda_lowerbound_gate": lambda: (
        1, half(2, 16, 4, 32), real(4), real(128),
    ),
    "test_flydsl_grouped_gemm_gfx1250._psum_ref": lambda: (0, whole(0, 300, 16), 64),
    "test_modular_fmha_prefill.attention_sigmoid_ref": lambda: (
        5, 2, half(64, 4, 64), half(96, 2, 64), half(96, 2, 64), True, 0.125, -3.0,
    ),
    "test_chunk_delta_attn_fwd._ref_gate_cumsum_softplus": lambda: (
        4, half(1, 100, 2, 16), real(2), 32, 1.4427, real(32),
    ),
    "test_moe_routing_herd._minunique_select_torch": lambda: (0, real(32, 16), 4, False),
    "test_attn_res.run_torch_gate": lambda: (
        2, half(16, 128), half(16, 3, 128), half(128, size=0.1), 1e-06, half(16, 128), half(128),
    ),
    "test_fp8_mqa_logits.ref_fp8_mqa_logits": lambda: (
        2, half(16, 4, 64), half(96, 64), real(16, 4), whole(0, 20, 16), whole(60, 96, 16),
    ),
    "mhc_ref.sinkhorn_knopp_log_domain_torch": lambda: (0, real(64, 4, 4)),
    "causal_conv1d_varlen.causal_conv1d_varlen_states_ref": lambda: (
        0, half(40, 32), listed(0, 2, 17, 40), 3,
    ),
    "test_mhc.mhc_projection_ref": lambda: (2, half(16, 256), real(24, 256), real(256)),
    "math.per_block_cast_to_fp8": lambda: (0, half(200, 256), True),
}  # fmt: skip


def function_in(folder: Path, name: str) -> Any:
    """With the other functions of its file, but not the file's imports, which need a GPU."""
    stem, name = name.split(".")
    sources = ((path, path.read_text()) for path in sorted(folder.rglob(f"{stem}.py")))
    path, source = next(each for each in sources if f"\ndef {name}(" in each[1])
    tree = ast.parse(source)
    tree.body = [
        each
        for each in tree.body
        if isinstance(each, ast.FunctionDef) and (each.name == name or not each.decorator_list)
    ]
    scope = {"torch": torch, "F": torch.nn.functional, "math": math, "__name__": "reference"}
    for each in tree.body:
        code = compile(ast.Module([each], []), path, "exec", __future__.annotations.compiler_flag)
        with contextlib.suppress(NameError):  # A default that names one of those imports.
            exec(code, scope)
    return scope[name]


def slightly_off(value: Any, is_fp32: bool) -> Any:
    """By 0.1%, or by 1% where 16 bits would hide that, or by one in one integer."""
    if torch.is_tensor(value) and not value.is_floating_point():
        return value + (torch.arange(value.numel()) == 0).view(value.shape).to(value.dtype)
    is_wide = not torch.is_tensor(value) or value.element_size() > 2
    return value * (1.001 if is_fp32 and is_wide else 1.01)


def judge(name: str, folder: Path) -> Finding:
    torch.manual_seed(0)
    torch.compiler.reset()
    reference, (place, *inputs) = function_in(folder, name), REFERENCES[name]()
    results = tree_leaves(reference(*copy.deepcopy(inputs)))
    is_fp32 = all(y.element_size() > 2 for y in results if torch.is_tensor(y))
    sound = torch.compile(reference)

    def faulty(*inputs: Any) -> Any:
        return sound(*inputs[:place], slightly_off(inputs[place], is_fp32), *inputs[place + 1 :])

    try:
        verdict = ulpwise.check_kernel(sound, reference, *inputs)
    except ulpwise.BadInput as refusal:
        return "refused", str(refusal)
    if not verdict:
        return f"sound: {verdict.outcome}", str(verdict)
    wrong = ulpwise.check_kernel(faulty, reference, *inputs)
    outcome = "works" if wrong.outcome == "fail" else f"faulty: {wrong.outcome}"
    return outcome, f"{verdict.budget_used:.3g} and {wrong.budget_used:.3g} of budget"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="", help="a part of a function's name")
    parser.add_argument("--jobs", type=int, default=1)
    given = parser.parse_args()
    names = [name for name in REFERENCES if re.search(given.only, name)]
    found = findings(functools.partial(judge, folder=given.folder), names, given.jobs, 300)
    print(dict(collections.Counter(outcome for _, (outcome, _) in found).most_common()))
