- &gemm
  name: feature-types
  op: gemm
  dtype: [bf16, fp16, fp32, e4m3, e5m2, e4m3fnuz, e5m2fnuz, e2m3, e3m2, e2m1, int8, uint8, int4, uint4]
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
    - {with: a_zero+b_zero+a_global_scale+b_global_scale+b_scale, scaling: vector}
    - {with: a_scale+b_scale, scaling: block, scale_block_m: 4, scale_block_n: 8}
    - {with: [m_offsets, k_offsets], batch: none}
    - {d_block: 8, d_block_floor: 1e-4, d_block_rounding: [up, down], types: "d_block_scale:e8m0"}
- {<<: *gemm, name: feature-magnitudes, dtype: bf16, batch: null, magnitude: [2^-40, 2^40]}
- {<<: *gemm, name: feature-lengths, dtype: fp16, batch: null, k: 4099}
