import torch

from .entry import entry, integers


@entry(
    (24, 256),
    backward=False,
    bf16_scale=("h / scale", "h / low(scale)"),
    range_of_240=("/ 448", "/ 240"),
)
def fp8_per_token(x):
    h = x.float()
    scale = h.abs().amax(-1, keepdim=True).clamp(min=1e-12) / 448
    return (h / scale).clamp(-448, 448).to(torch.float8_e4m3fn), scale


@entry(
    (24, 256),
    (24, 256),
    backward=False,
    bf16_product=("gate.float() * up", "low(gate * up)"),
    truncated_quotient=("h / scale", "cut(h / scale)"),
)
def fp8_per_group(gate, up):
    h = (gate.float() * up).view(24, 2, 128)
    scale = h.abs().amax(-1, keepdim=True).clamp(min=1e-12) / 448
    return (h / scale).clamp(-448, 448).to(torch.float8_e4m3fn).view(24, 256), scale


@entry(
    (24, 256),
    backward=False,
    rounded_exponent=("torch.floor(", "torch.round("),
    blocks_of_64=("view(24, -1, 32)", "view(24, -1, 64)"),
)
def mxfp8(x):
    blocks = x.float().view(24, -1, 32)
    largest = blocks.abs().amax(-1, keepdim=True).clamp(min=2.0**-100)
    scale = torch.exp2(torch.floor(torch.log2(largest)) - 8)
    codes = (blocks / scale).clamp(-448, 448).to(torch.float8_e4m3fn)
    return (codes.float() * scale).view(24, 256)


@entry(
    (24, 256),
    backward=False,
    rounded_up_exponent=(
        "torch.floor(torch.log2(largest)) - 2",
        "torch.ceil(torch.log2(largest / 6))",
    ),
    one_spacing_too_few=("size < 2, 0.5", "size < 1, 0.5"),
)
def mxfp4(x):
    blocks = x.float().view(24, -1, 32)
    largest = blocks.abs().amax(-1, keepdim=True).clamp(min=2.0**-100)
    scale = torch.exp2(torch.floor(torch.log2(largest)) - 2)
    scaled = (blocks / scale).clamp(-6, 6)
    size = scaled.abs()
    spacing = torch.where(size < 2, 0.5, torch.where(size < 4, 1.0, 2.0))
    return (torch.round(scaled / spacing) * spacing * scale).view(24, 256)


@entry(
    (24, 256),
    backward=False,
    truncates=("torch.round(h / scale)", "torch.trunc(h / scale)"),
    bf16_quotient=("h / scale", "low(h / scale)"),
)
def int8_per_token(x):
    h = x.float()
    scale = h.abs().amax(-1, keepdim=True).clamp(min=1e-12) / 127
    return torch.round(h / scale).clamp(-127, 127).to(torch.int8), scale


@entry(
    (16, 128),
    lambda generator: integers(256, 40, 64)(generator).to(torch.uint8),
    ((40, 4), 0.004, 0.02),
    backward=False,
    swapped_nibbles=("[packed & 15, packed >> 4]", "[packed >> 4, packed & 15]"),
    truncated_weights=("x @ w.view(40, 128).T", "x @ cut(w).view(40, 128).T"),
)
def int4_weight_linear(x, packed, scales):
    codes = torch.stack([packed & 15, packed >> 4], -1).view(40, 4, 32)
    w = (codes.to(x.dtype) - 8) * scales[..., None]
    return x @ w.view(40, 128).T
