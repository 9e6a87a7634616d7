"""The table from PyTorch's operators to the rules of oracle/lowering/.

A row names a rule and the arguments that it reads, in its order: 'word is that word, and - or a
name that the operator lacks is nothing. After a semicolon come those that only shape the result, or
choose how PyTorch computes it. Any other argument must have its default, or the call is refused.
"""

import functools
from typing import NamedTuple

_RESULT = "keepdim dtype out_dtype layout device pin_memory memory_format non_blocking"
_WINDOW = "self kernel_size stride padding"
_AVERAGE = f"{_WINDOW} ceil_mode count_include_pad divisor_override grad_output"
_CONVOLUTION = "stride padding dilation transposed groups; output_padding"
_ATTENTION = (
    "attention query key value attn_mask|attn_bias is_causal scale grad_out|grad_out_; "
    "compute_log_sumexp return_debug_mask out logsumexp cum_seq_q cum_seq_k max_q max_k "
    "philox_seed philox_offset grad_input_mask"
)

# The value of such an argument is a part of the row's key.
SWITCHES = {"div": "rounding_mode", "gelu": "approximate", "gelu_backward": "approximate"}
SWITCHES |= {"scatter": "reduce", "round": "decimals"}

_SAME_NAME = """sqrt rsqrt exp exp2 expm1 log log2 log10 log1p tanh sigmoid erf erfc sin cos tan
    asin acos sinh cosh asinh acosh atanh abs floor ceil trunc reciprocal relu silu sign signbit
    isinf isnan maximum minimum remainder fmod hypot atan2 ldexp"""

TABLE = {name: f"{name} self other" for name in _SAME_NAME.split()} | {
    "add": "add self other alpha",
    "sub": "subtract self other alpha",
    "mul": "multiply self other",
    "div": "divide self other",
    "div:floor floor_divide": "divide-floor self other",
    "div:trunc": "divide-trunc self other",
    "neg": "negate self",
    "sgn": "sign self",
    "atan": "atan2 self",
    "round": "nearest self",
    "pow": "power self exponent",
    "lerp": "lerp self end weight",
    "clamp clamp_min clamp_max": "clamp self min max",
    "where": "where condition self other",
    "lt": "less self other",
    "gt": "less other self",
    "le": "at-most self other",
    "ge": "at-most other self",
    "eq": "equal self other",
    "ne": "unequal self other",
    **{f"logical_{way}": f"{way} self other" for way in ("not", "and", "or", "xor")},
    **{f"bitwise_{way}": f"bit-{way} self other" for way in ("not", "and", "or", "xor")},
    "bitwise_left_shift __lshift__": "shift-left self other",
    "bitwise_right_shift __rshift__": "shift-right self other",
    "gelu:none": "gelu-erf self",
    "gelu:tanh": "gelu-tanh self",
    "gelu_backward:none": "gelu-erf-backward grad_output self",
    "gelu_backward:tanh": "gelu-tanh-backward grad_output self",
    "silu_backward": "silu-backward grad_output self",
    "tanh_backward": "tanh-backward grad_output output",
    "sigmoid_backward": "sigmoid-backward grad_output output",
    # Conversions, and tensors from nothing.
    "_to_copy clone": "convert self saturates",
    "copy": "convert src saturates; self",
    "full full_like new_full fill scalar_tensor": "convert fill_value|value|s; self size",
    "zeros zeros_like new_zeros zero _efficientzerotensor": "convert 0; self size",
    "ones ones_like new_ones": "convert 1; self size",
    "empty empty_like empty_strided empty_permuted new_empty new_empty_strided": (
        "convert nan; self size stride physical_layout"
    ),
    "arange": "range start step; end",
    # Moves.
    "cat": "join tensors dim",
    "constant_pad_nd": "pad self pad value",
    "flip": "flip self dims",
    "repeat": "repeat self; repeats",
    "gather": "gather self dim index; sparse_grad",
    "index _unsafe_index": "index self indices",
    "index_put _unsafe_index_put _index_put_impl": "put self indices values accumulate; unsafe",
    "scatter": "scatter self dim index src|value",
    "scatter:add scatter_add": "scatter self dim index src|value 'sum 1",
    "scatter:multiply": "scatter self dim index src|value 'prod 1",
    "scatter_reduce": "scatter self dim index src reduce include_self",
    # Reductions and selections.
    **{name: f"{name} self dim" for name in ("sum", "mean", "any", "all", "argmax", "argmin")},
    "prod": "product self dim",
    "amax": "largest self dim",
    "amin": "smallest self dim",
    "max": "max self dim",
    "min": "min self dim",
    "var var_mean": "variance self dim correction",
    "std std_mean": "deviation self dim correction",
    "linalg_vector_norm": "vector-norm self dim ord",
    "logsumexp": "log-sum-exp self dim",
    "cumsum": "running-sum self dim",
    "cumprod": "running-product self dim",
    "topk": "top self k dim largest sorted",
    "sort": "sort self dim descending stable",
    # Products and windows.
    "mm bmm mv dot _int_mm": "matmul self mat2|vec|tensor",
    "addmm baddbmm addmv": "matmul mat1|batch1|mat mat2|batch2|vec self alpha beta",
    "_scaled_mm": "scaled-matmul self mat2 scale_a scale_b bias; use_fast_accum",
    "convolution": f"convolution input weight bias {_CONVOLUTION}",
    "convolution_backward": (
        f"convolution-backward grad_output input weight {_CONVOLUTION} bias_sizes output_mask"
    ),
    **{f"avg_pool{n}d avg_pool{n}d_backward": f"average-pool-{n} {_AVERAGE}" for n in (2, 3)},
    **{
        f"max_pool{n}d_with_indices max_pool{n}d_with_indices_backward": (
            f"max-pool-{n} {_WINDOW} dilation grad_output; ceil_mode indices"
        )
        for n in (2, 3)
    },
    # The catalogue's operations.
    "_softmax": "softmax self dim; half_to_float",
    "_log_softmax": "log-softmax self dim; half_to_float",
    "_softmax_backward_data": "softmax-backward grad_output output dim; input_dtype",
    "_log_softmax_backward_data": "log-softmax-backward grad_output output dim; input_dtype",
    "native_group_norm": "group-norm input weight bias group eps; N C HxW",
    "native_layer_norm native_layer_norm_backward": (
        "norm 'layer-norm input normalized_shape weight bias eps grad_out; mean rstd output_mask"
    ),
    **{
        f"_scaled_dot_product_{kind} _scaled_dot_product_{kind}_backward": _ATTENTION
        for kind in ("flash_attention_for_cpu", "efficient_attention", "cudnn_attention")
    },
    "_scaled_dot_product_flash_attention _scaled_dot_product_flash_attention_backward": _ATTENTION,
    # functions.py catches these before PyTorch takes them apart.
    "scaled_dot_product_attention": f"{_ATTENTION} enable_gqa",
    "rms_norm": "norm 'rms-norm input normalized_shape weight - eps grad_out",
    "cross_entropy": "cross-entropy input target ignore_index label_smoothing reduction grad_out",
}

# In 16 bits, PyTorch's kernels for these store some of their steps in the tensors' own type.
ROUND_INSIDE = {"mse_loss", "huber_loss", "smooth_l1_loss", "binary_cross_entropy", "linalg_cross"}
ROUND_INSIDE |= {"addr", "logit", "xlogy", "special_xlog1py", "special_entr"}


class Row(NamedTuple):
    rule: str
    read: tuple[str, ...]
    harmless: frozenset[str]


@functools.cache
def rows() -> dict[str, Row]:
    found: dict[str, Row] = {}
    for names, text in TABLE.items():
        read, _, harmless = text.partition(";")
        rule, *words = read.split()
        row = Row(rule, tuple(words), frozenset(f"{harmless} {_RESULT}".split()))
        found |= dict.fromkeys(names.split(), row)
    return found
