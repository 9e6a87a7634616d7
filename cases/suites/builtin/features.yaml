# Each feature of each operation, in each type and at each extreme of magnitude, length and raggedness.
format: 1
cases:
  # Attention

  - &sdpa
    name: feature-types
    op: sdpa
    dtype: [bf16, fp16, fp32, e4m3]
    batch: 2
    heads: 2
    seq_q: 7
    seq_kv: 45
    head_dim: 32
    each:
      - {scale: 0.3, layout: bshd}
      - {causal: bottom-right, window_left: 30}
      - {causal: top-left}
      - {softcap: 5}
      - {with: lse, lse_base: 2, empty_lse: 0}
      - {with: [bias, sinks, q_descale+k_descale+v_descale, kv_lengths, q_offsets, block_table]}
      - {with: [mask, alibi_slopes], unshared: true}
      - {kv_heads: 1, head_dim_v: 16}
  - {<<: *sdpa, name: feature-magnitudes, dtype: bf16, batch: 1, magnitude: [2^-40, 32]}
  - {<<: *sdpa, name: feature-lengths, dtype: fp16, batch: 1, seq_q: 2, seq_kv: 4099, head_dim: 16}
  # Sequences of unequal lengths, and an empty one.
  - <<: *sdpa
    name: feature-raggedness
    dtype: bf16
    batch: 4
    with: kv_lengths
    each:
      - {scale: 0.3, layout: bshd}
      - {causal: bottom-right, window_left: 10}
      - {causal: top-left}
      - {softcap: 5}
      - {with: kv_lengths+lse, lse_base: 2, empty_lse: 0}
      - {with: [kv_lengths+bias, kv_lengths+mask, kv_lengths+sinks, kv_lengths+alibi_slopes, q_offsets+sinks,
                q_offsets+alibi_slopes, block_table+bias, kv_lengths+q_descale+k_descale+v_descale]}
      - {kv_heads: 1, head_dim_v: 16}

  # Softmax

  - &softmax
    name: feature-types
    op: softmax
    dtype: [fp32, fp16, bf16]
    shape: 2x3x37
    each:
      - {log: true}
      - {alpha: 0.7, beta: 0.3}
      - {axis: -2, flatten: true}
  - {<<: *softmax, name: feature-magnitudes, dtype: [fp32, bf16], magnitude: [2^-40, 2^40]}
  - {<<: *softmax, name: feature-lengths, dtype: [fp32, fp16], shape: 1x2x8195}

  # GEMM

  - &gemm
    name: feature-types
    op: gemm
    dtype: [bf16, fp16, fp32, e4m3, e5m2, e4m3fnuz, e5m2fnuz, e2m3, e3m2, e2m1]
    batch: 2
    m: 11
    n: 19
    k: 45
    each:
      - {activation: [silu, sigmoid, drelu, dgelu-erf]}
      - {activation: relu, activation_nan: drop, with: bias, bias_axis: m}
      - {activation: gelu-tanh, with: bias+e+e_scale}
      - {activation: gelu-erf, trans_a: true, with: bias, unshared: true}
      - {activation: dgelu-tanh, with: bias_grad, bias_source: d}
      - {activation: clamp, clamp_min: -4, clamp_max: 6}
      - {alpha: 0.7, beta: -0.5, with: c_scale, trans_b: true}
      - {with: a_scale+b_scale, scaling: [vector, block], inputs: scales}
      - {with: a_scale+b_scale, scaling: block, scale_block: 16, inputs: scales}
      - {with: d_scale, saturate: true}
      - {with: amax}
      - {with: bias_grad, bias_source: [a, b]}
  - {<<: *gemm, name: feature-magnitudes, dtype: bf16, batch: null, magnitude: [2^-40, 2^40]}
  - {<<: *gemm, name: feature-lengths, dtype: fp16, batch: null, k: 4099}
