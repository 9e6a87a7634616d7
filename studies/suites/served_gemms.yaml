# Integer, scaled, grouped and 4-bit GEMMs, in the shapes and layouts that the libraries take.
format: 1
cases:
  - &usual
    name: int8
    op: gemm
    pick: 200
    dtype: int8
    trans_b: true
    m: [20, 32, 68, 132]
    n: [16, 48, 144]
    k: [32, 128, 400, 1024, 4096]
    inputs: [normal, uniform, positive, heavy-tailed, repeated, codes]
    seed: 1..50
  - {<<: *usual, name: int8-outputs, pick: 120, types: "d:int8", alpha: [2^-9, 0.0003, 0.01]}
  - &fp8
    <<: *usual
    name: fp8-lines
    dtype: e4m3
    types: ["d:bf16", "d:bf16", "d:fp32", "a:e5m2+d:bf16"]
    with: a_scale+b_scale
    scaling: [scalar, vector]
    inputs: [calibrated, calibrated+a:positive+b:positive, calibrated+a:heavy-tailed, calibrated+a:repeated,
             calibrated+a:sin+b:cos, calibrated+a:0.3+b:uniform, calibrated+a:alternating, cancelling]
  - {<<: *fp8, name: fp8-long, pick: 30, scaling: scalar, types: "d:fp32", k: 4096}
  - <<: *fp8
    name: fp8-blocks
    pick: 300
    scaling: block
    scale_block: 128
    scale_block_n: [128, 128, none]
    m: [4, 20, 68, 132]
    n: [48, 128, 272]
    k: [128, 400, 512, 1152, 4096]
  - &grouped
    <<: *usual
    name: m-groups
    pick: 250
    dtype: bf16
    groups: [2, 5, 16]
    trans_b: [false, true]
    m: [7, 68, 300]
    n: [16, 48]
    k: [32, 128, 400, 2048]
    inputs: [normal, positive, heavy-tailed, repeated, cancelling, integers]
  - {<<: *grouped, name: k-groups, pick: 200, with: k_offsets, groups: [2, 3], group_align: 8, trans_a: true,
     trans_b: false, m: [16, 72], k: [128, 400, 2048]}
  - &weights
    <<: *usual
    name: int4
    dtype: bf16
    types: b:int4+b_scale:bf16
    with: b_scale
    scaling: block
    scale_block: [32, 64, 128, 256]
    m: [1, 7, 33]
    k: [256, 1024, 4096]
    inputs: [calibrated, calibrated+a:positive, calibrated+a:positive+b:positive, calibrated+a:heavy-tailed,
             calibrated+a:1+b:3]
  # The product of a scale and a zero point must be exact in bf16.
  - {<<: *weights, name: uint4, pick: 150, types: b:uint4+b_scale:bf16, with: b_scale+b_zero,
     inputs: [normal, calibrated+b_zero:6, calibrated+b_zero:9+a:positive]}
  - {name: experts, op: moe, pick: 100, dtype: [bf16, fp16, fp32], rows: [1, 24], cols: [64, 256], inner: [48, 128],
     experts: [4, 8], top_k: [2, 4], activation: [silu, gelu-tanh], routes: [uneven, partial], seed: 1..50}
