"""Faulty GEMM kernels, each with a sound twin.

`case` picks the inputs, and `fault` is either `case` or empty. A source is the public report that
suggested the fault; where it gives no mechanism, or another operation, the fault is adapted.
"""

from typing import Any

import torch

Case = tuple[str, dict[str, Any]]
Fault = tuple[str, str, str, Any]
FP32, FP16, BF16 = torch.float32, torch.float16, torch.bfloat16


def entry(kernel: Any, name: str, truth: str, source: str) -> Fault:
    def make(faulty: bool) -> Case:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(sum(name.encode()))
            case: Case = kernel(name, name if faulty else "")
        return case

    return name, truth, "https://github.com/" + source, make


def normal(dtype: torch.dtype, *shape: int, std: float = 1, mean: float = 0) -> torch.Tensor:
    return (torch.randn(shape) * std + mean).to(dtype)


def epilogue(case: str, fault: str) -> Case:
    dtype, m, n = {
        "bias_added_twice": (FP16, 48, 96),
        "epilogue_skipped": (BF16, 64, 128),
        "bias_along_other_axis": (FP32, 64, 64),
        "amax_counts_padding_rows": (FP16, 40, 96),
    }[case]
    a, b = normal(dtype, m, 256), normal(dtype, 256, n, std=1 / 16)
    bias = normal(dtype, n, std=0.5)
    given: dict[str, Any] = {"a": a, "b": b, "bias": bias}
    product = a.float() @ b.float()
    d = product + bias
    if fault == "bias_added_twice":
        d = d.to(dtype) + bias
    if case == "epilogue_skipped":
        given["activation"] = "silu"
        d = product if fault else d * d.sigmoid()
    if case == "bias_along_other_axis":
        given["bias_axis"] = "m"
        d = d if fault else product + bias[:, None]
    if case == "amax_counts_padding_rows":
        # The products oppose the largest bias, which a padding row then holds alone.
        a[:, 0], b[0, 17], bias[17] = 1, -6, 9
        d = a.float() @ b.float() + bias
        given["amax"] = (torch.cat([d, bias.float()[None]]) if fault else d).abs().max()
    return "gemm", given | {"d": d.to(dtype)}


def four_bit(case: str, fault: str) -> Case:
    m = 1 if case == "first_group_for_all_of_k" else 16
    a, b = normal(FP16, m, 512), torch.randint(16, (512, 128), dtype=torch.uint8)
    scale = (0.005 + 0.01 * torch.rand(4, 128)).half()
    zero = torch.randint(5, 11, (4, 128), dtype=torch.uint8)
    if case == "zero_point_of_zero_wraps":
        zero[torch.rand(4, 128) < 0.03] = 0
    group = torch.arange(512) // 128 * (fault != "first_group_for_all_of_k")
    read = (zero.int() - 1) % 16 + 1 if fault == "zero_point_of_zero_wraps" else zero
    d = a.float() @ ((b.float() - read[group]) * scale[group].float())
    given = {"a": a, "b": b, "b_scale": scale, "b_zero": zero, "scale_block": 128}
    return "gemm", given | {"d": d.half()}


def fp4_values(*shape: int) -> torch.Tensor:
    """Values of e2m1, held in e4m3."""
    sizes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    return torch.cat([sizes, -sizes])[torch.randint(16, shape)].to(torch.float8_e4m3fn)


def mxfp4(case: str, fault: str) -> Case:
    a, b = fp4_values(64, 384), fp4_values(384, 64)
    a_scale, b_scale = (2.0 ** torch.randint(-4, 0, shape) for shape in ((64, 12), (12, 64)))
    read = a_scale
    if fault == "scale_stride_unpadded":
        # Scales lie in groups of 32 rows, a column after a column, with 12 columns padded to 16.
        written = a_scale.view(2, 32, 12).mT.flatten()
        buffer = torch.cat([written, torch.ones(2 * 32 * 4)])
        read = buffer.view(2, 16, 32).mT.reshape(64, 16)[:, :12]
    left = a.float() * read.repeat_interleave(32, 1)
    d = left @ (b.float() * b_scale.repeat_interleave(32, 0))
    e8m0 = torch.float8_e8m0fnu
    given = {"a": a, "b": b, "a_scale": a_scale.to(e8m0), "b_scale": b_scale.to(e8m0)}
    return "gemm", given | {"d": d.to(BF16)}


def nvfp4(case: str, fault: str) -> Case:
    small = case == "subnormal_scales_read_as_normal"
    dtype, size, overall = (BF16, 0.02, 1.0) if small else (FP16, 200, 1e-3)
    a, b = normal(dtype, 32, 512, std=2), fp4_values(512, 96)
    scale = (size * (0.1 + 1.9 * torch.rand(32, 96))).to(torch.float8_e4m3fn)
    read = scale.float()
    if fault == "subnormal_scales_read_as_normal":
        read = torch.where(read < 2**-6, 2**-7 + read / 2, read)
    d = a.float() @ (b.float() * read.repeat_interleave(16, 0))
    if fault == "narrowed_before_global_scale":
        d = d.half().float()
    given = {"a": a, "b": b, "b_scale": scale, "b_global_scale": torch.tensor(overall)}
    return "gemm", given | {"scale_block": 16, "d": (d * overall).to(dtype)}


def int8(case: str, fault: str) -> Case:
    a = torch.randint(256, (32, 128), dtype=torch.uint8)
    b = torch.randint(-128, 128, (128, 48), dtype=torch.int8)
    pairs = (a.int()[..., None] * b.int()).view(32, 64, 2, 48).sum(2)
    if fault == "pairs_saturate_int16":
        pairs = pairs.clamp(-32768, 32767)
    return "gemm", {"a": a, "b": b, "d": pairs.sum(1).int()}


def groups_of_k(case: str, fault: str) -> Case:
    a, b, sizes = normal(BF16, 32, 256), normal(BF16, 256, 48), [64, 96, 0, 96]
    pieces = zip(a.float().split(sizes, 1), b.float().split(sizes), strict=True)
    d = torch.stack([left @ right for left, right in pieces])
    if fault == "empty_group_keeps_accumulator":
        d[2] = d[1]
    offsets = torch.tensor([0, *sizes]).cumsum(0).int()
    return "gemm", {"a": a, "b": b, "k_offsets": offsets, "d": d.to(BF16)}


def groups_of_m(case: str, fault: str) -> Case:
    a, sizes = normal(BF16, 80, 256), [24, 40, 16]
    b = torch.randint(-127, 128, (3, 256, 64), dtype=torch.int8)
    scale = 0.001 + 0.002 * torch.rand(3, 4, 64)
    read = scale.mT.reshape(3, 4, 64) if fault == "group_scales_read_transposed" else scale
    weights = b.float() * read.repeat_interleave(64, 1)
    d = torch.cat([rows @ w for rows, w in zip(a.float().split(sizes), weights, strict=True)])
    given = {"a": a, "b": b, "b_scale": scale, "scale_block": 64, "d": d.to(BF16)}
    return "gemm", given | {"m_offsets": torch.tensor([0, *sizes]).cumsum(0).int()}


FAULTS: list[Fault] = [
    entry(
        epilogue, "bias_added_twice", "The bias is added twice.", "casper-hansen/AutoAWQ/issues/369"
    ),
    entry(
        epilogue,
        "epilogue_skipped",
        "The epilogue is skipped, so d is the bare product with neither bias nor SiLU.",
        "ROCm/FlyDSL/pull/404",
    ),
    entry(
        epilogue,
        "bias_along_other_axis",
        "The bias is added along n where m was asked for.",
        "openxla/xla/issues/46897",
    ),
    entry(
        epilogue,
        "amax_counts_padding_rows",
        "amax includes the edge tile's rows past M, which hold the bias alone.",
        "ROCm/hipBLASLt/pull/981",
    ),
    entry(
        four_bit,
        "first_group_for_all_of_k",
        "Every group along K uses the first group's scale and zero point.",
        "intel/torch-xpu-ops/pull/5001",
    ),
    entry(
        four_bit,
        "zero_point_of_zero_wraps",
        "Zero points are stored less one in four bits, so a zero point of 0 wraps and is read as "
        "16.",
        "ModelCloud/GPTQModel/pull/2351",
    ),
    entry(
        mxfp4,
        "scale_stride_unpadded",
        "The block scales of a are written with an unpadded stride and read with a padded one, so "
        "rows from 32 on use the wrong scales.",
        "ROCm/aiter/pull/2900",
    ),
    entry(
        nvfp4,
        "subnormal_scales_read_as_normal",
        "Subnormal e4m3 block scales are decoded with a leading one, and come out too large.",
        "local-inference-lab/b12x/pull/388",
    ),
    entry(
        nvfp4,
        "narrowed_before_global_scale",
        "The sum is cast to fp16 before the global scale is applied, and overflows.",
        "vllm-project/vllm/pull/37135",
    ),
    entry(
        int8,
        "pairs_saturate_int16",
        "Each pair of adjacent 8-bit products is summed in a saturating int16.",
        "uxlfoundation/oneDNN/issues/518",
    ),
    entry(
        groups_of_k,
        "empty_group_keeps_accumulator",
        "A group with no K does not clear the accumulator, and stores the previous group's result "
        "instead of zero.",
        "NVIDIA/cutlass/issues/2674",
    ),
    entry(
        groups_of_m,
        "group_scales_read_transposed",
        "Each group's block scales of b, stored N by blocks, are read as blocks by N.",
        "uxlfoundation/oneDNN/issues/5908",
    ),
]
