from torch.nn import functional as F

from .entry import entry, weight


@entry(
    (2, 8, 10, 10),
    weight(12, 8, 3, 3),
    ((12,), 0.3),
    replicated_border=(
        "F.conv2d(x, w, bias, padding=1)",
        'F.conv2d(F.pad(x, (1, 1, 1, 1), "replicate"), w, bias)',
    ),
    truncated_sum=("F.conv2d(x, w, bias, padding=1)", "cut(F.conv2d(x, w, bias, padding=1))"),
)
def convolution_silu(x, w, bias):
    return F.silu(F.conv2d(x, w, bias, padding=1))


@entry(
    (2, 24, 40),
    weight(24, 1, 4),
    bf16_weights=("F.conv1d(x, w,", "F.conv1d(x, cut(w),"),
    dropped_tap=("F.conv1d(x, w,", "F.conv1d(x, F.pad(w[..., 1:], (1, 0)),"),
)
def causal_depthwise_convolution(x, w):
    return F.conv1d(x, w, padding=3, groups=24)[..., :40]


@entry(
    (2, 3, 16, 16),
    weight(24, 3, 4, 4),
    ((16, 24), 0.1),
    bf16_pixels=("F.conv2d(x,", "F.conv2d(low(x),"),
    positions_by_column=("+ positions", "+ positions.view(4, 4, 24).transpose(0, 1).flatten(0, 1)"),
)
def patch_embedding(x, w, positions):
    return F.conv2d(x, w, stride=4).flatten(2).mT + positions


@entry(
    (2, 8, 6, 6),
    ((8, 6, 4, 4), 0.2),
    bf16_weights=("(x, w, stride", "(x, low(w), stride"),
    flipped_kernel=("(x, w, stride", "(x, w.flip(-1), stride"),
)
def transposed_convolution(x, w):
    return F.conv_transpose2d(x, w, stride=2, padding=1)


@entry(
    (2, 6, 13, 13),
    zero_padding=("F.max_pool2d(x, 3, 2, 1)", "F.max_pool2d(F.pad(x, (1, 1, 1, 1)), 3, 2)"),
    bf16_comparison=("pool2d(x,", "pool2d(low(x),"),
)
def max_pool(x):
    return F.max_pool2d(x, 3, 2, 1)


@entry(
    (2, 6, 13, 13),
    counts_padding=("count_include_pad=False", "count_include_pad=True"),
    bf16_terms=("pool2d(x,", "pool2d(low(x),"),
)
def average_pool(x):
    return F.avg_pool2d(x, 3, 2, 1, count_include_pad=False)


@entry(
    (2, 16, 7, 7),
    weight(16, 16),
    dropped_pixel=("F.adaptive_avg_pool2d(x, 1).flatten(1)", "x.flatten(2)[..., :-1].sum(-1) / 49"),
    wrong_slope=("F.hardsigmoid(pooled @ w.T)", "(0.2 * pooled @ w.T + 0.5).clamp(0, 1)"),
)
def squeeze_and_excite(x, w):
    pooled = F.adaptive_avg_pool2d(x, 1).flatten(1)
    return x * F.hardsigmoid(pooled @ w.T)[..., None, None]


@entry(
    (2, 8, 6, 6),
    (2, 2, 12, 12),
    wrong_scale=("2**-0.5", "0.7"),
    truncated_sum=("(F.pixel_shuffle(x, 2) + skip)", "cut(F.pixel_shuffle(x, 2) + skip)"),
)
def pixel_shuffle_skip(x, skip):
    return (F.pixel_shuffle(x, 2) + skip) * 2**-0.5
