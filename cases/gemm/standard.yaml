- name: exact-integers
  op: gemm
  pick: 48
  inputs: integers
  dtype: [bf16, fp16, fp32]
  types: ["d:fp32", "d:fp32", none]
  m: [33, 64, 70]
  n: [31, 40]
  k: [255, 256, 257, 520]
  with: [none, bias]
  schedule: [persistent, split-k, stream-k, stream-k]
  assignment: [static, work-queue, hybrid]
  reduction: [linear, tree, atomic, parallel]
  workgroups: [1, 2, 3, 7, 17, 64]
  splits: [none, 2, 3, 100]
  depth_u: [16, 32, 64]

- name: forced-schedules
  op: gemm
  dtype: fp16
  m: 48
  n: 40
  k: 1030
  with: bias+e
  activation: relu
  schedule: stream-k
  assignment: [static, work-queue, hybrid]
  reduction: [linear, tree, atomic, parallel]
  workgroups: [3, 23]

- name: shapes
  op: gemm
  pick: 30
  dtype: [bf16, fp16, fp32]
  m: [1, 15, 16, 31, 32, 33, 100]
  n: [1, 16, 31, 32, 33, 64]
  k: [1, 15, 16, 17, 63, 64, 65, 200]
  batch: [none, none, 3]
  trans_a: [false, true]
  trans_b: [false, true]

- name: empty-sets
  op: gemm
  dtype: [bf16, fp32]
  m: 40
  n: 24
  each:
    - {k: 0, with: bias, beta: 1, schedule: [data-parallel, stream-k]}
    - {k: 64, with: c, beta: 0}
    - {k: 64, alpha: 0, beta: 2, inputs: "a:nan"}

- name: layouts
  op: gemm
  dtype: [bf16, fp32]
  m: 40
  n: 24
  k: 56
  beta: 0.5
  batch: 2
  strides: [padded, misaligned, transposed, interleaved, broadcast, "a:transposed", "d:padded"]

- name: parameters
  op: gemm
  pick: 40
  dtype: [bf16, fp16, fp32]
  m: 48
  n: 48
  k: 136
  magnitude: 0.375
  alpha: [1, 0.7, -2]
  beta: [0, 0, 1, -0.3]
  activation: [none, relu, gelu-tanh, gelu-tanh, gelu-erf, silu, drelu, dgelu-tanh, dgelu-erf]
  with: [none, bias, bias, bias+e]
  bias_axis: [n, n, m]
  schedule: [data-parallel, split-k, stream-k]
  reduction: [linear, parallel]

- name: fp8-scales
  op: gemm
  dtype: [e4m3, e5m2, e4m3fnuz]
  m: 64
  n: 48
  k: 256
  trans_b: true
  each:
    - {with: a_scale+b_scale, scaling: [scalar, vector]}
    - {with: a_scale+b_scale+bias, types: "d:fp16+bias:fp16", activation: relu}
    - {with: a_scale+b_scale+d_scale, types: "d:e4m3", saturate: true, magnitude: 4}
    - {inputs: codes, k: 48}

- name: block-scales
  op: gemm
  m: 36
  n: 24
  with: a_scale+b_scale
  scaling: block
  inputs: scales
  each:
    # MX formats: an e8m0 scale for 32 elements.
    - {dtype: [e4m3, e5m2, e2m3, e3m2, e2m1], types: &mx "a_scale:e8m0+b_scale:e8m0", k: [128, 80],
       trans_b: true, inputs: [scales, wide-scales]}
    - {dtype: [e4m3, e2m3, e3m2, e2m1], types: "a_scale:e8m0+b_scale:e8m0+d:fp32", k: 256,
       inputs: ["scales+a:integers+b:integers", "scales+a:codes+b:identity"]}
    - {dtype: e4m3, types: "b:e2m1+a_scale:e8m0+b_scale:e8m0", k: 128}
    # e8m0 has no zero: its lowest code is 2^-127.
    - {dtype: e2m1, types: *mx, k: 64, inputs: "a_scale:2^-127+b_scale:2^100"}
    - {dtype: [e4m3, e2m1], types: *mx, k: 512, schedule: [split-k, stream-k]}
    - {dtype: e2m1, types: *mx, k: 96, batch: 3, unshared: [false, true]}
    # NVFP4: an e4m3 scale for 16 elements.
    - {dtype: e2m1, types: "a_scale:e4m3+b_scale:e4m3", scale_block: 16, k: [128, 72], inputs: [normal, scales]}
    # fp32 scales for 128.
    - {dtype: [e4m3, e4m3fnuz], scale_block: 128, k: [256, 300], inputs: normal}

- name: integer-types
  op: gemm
  m: 36
  n: 24
  k: 200
  each:
    - {dtype: [int8, uint8, int4, uint4], trans_b: [false, true]}
    - {dtype: int32, m: 8}
    - {dtype: uint8, types: "b:int8", with: a_zero+bias, beta: 1}
    # Sums past 2^24, which fp32 would round.
    - {dtype: uint8, m: 9, k: 1100, schedule: stream-k, workgroups: 5, reduction: [linear, tree, atomic, parallel]}
    # Outputs that tie, and that saturate.
    - {dtype: int8, types: ["d:int8", "d:uint8", "d:int4", "d:uint4"], inputs: integers, alpha: [0.5, 2]}
    - {dtype: int8, with: a_scale+b_scale+bias, scaling: [scalar, vector], inputs: calibrated,
       types: [none, "d:int8+bias:fp32"]}

# AWQ, GPTQ and their kin.
- name: weights-only
  op: gemm
  m: 20
  n: 40
  k: 200
  inputs: calibrated
  each:
    - {dtype: [fp16, bf16], types: ["b:int4", "b:int8", "b:e4m3", "b:e2m1"], with: b_scale, scaling: block,
       scale_block: 64, trans_b: true}
    - {dtype: [fp16, bf16], types: ["b:uint4", "b:uint8"], with: b_scale+b_zero, scaling: [scalar, vector, block]}
    - {dtype: fp16, types: "b:uint4+b_scale:fp16", with: b_scale+b_zero, scaling: block, scale_block: 128,
       k: 512, schedule: [split-k, stream-k]}
    - {dtype: bf16, types: "b:uint4+b_scale:bf16+b_zero:bf16", with: b_scale+b_zero, scaling: block}

- name: scale-grids
  op: gemm
  scaling: block
  each:
    # DeepSeek's: 1 x 128 for activations, and 128 x 128 for weights.
    - {dtype: e4m3, with: a_scale+b_scale, scale_block: 128, scale_block_n: 128, inputs: calibrated,
       trans_b: true, m: 20, n: 136, k: [256, 272], schedule: [data-parallel, stream-k]}
    - {dtype: int8, with: a_scale+b_scale, scale_block: 48, scale_block_m: 16, scale_block_n: 16,
       inputs: calibrated, m: 40, n: 40, k: 200, schedule: split-k}
    # NVFP4, with its global scales.
    - {dtype: e2m1, with: a_scale+b_scale+a_global_scale+b_global_scale, scale_block: 16, m: 36, n: 24, k: 136,
       types: ["a_scale:e4m3+b_scale:e4m3", "a_scale:e4m3+b_scale:e4m3+d:fp16"], inputs: [calibrated, scales]}

- name: quantised-outputs
  op: gemm
  dtype: bf16
  m: 20
  n: 136
  k: 72
  each:
    - {d_block: 128, types: [none, "d:int8"], activation: silu, schedule: [data-parallel, stream-k]}
    - {d_block: 32, types: ["d_block_scale:e8m0", "d:e2m1+d_block_scale:e8m0"], d_block_rounding: [up, down]}
    - {d_block: 16, types: "d:e2m1+d_block_scale:e4m3", with: d_scale}

- name: groups
  op: gemm
  dtype: bf16
  m: 100
  n: 24
  k: 136
  each:
    - {groups: [1, 6, 40], trans_b: true, schedule: [data-parallel, stream-k]}
    - {groups: 6, with: bias, activation: silu, schedule: [persistent, split-k], types: "m_offsets:int64"}
    - {groups: 6, dtype: e4m3, with: a_scale+b_scale, scaling: [scalar, vector, block], inputs: calibrated}
    - {groups: 6, types: "b:uint4", with: b_scale+b_zero, scaling: block, inputs: calibrated}
    - {groups: 6, dtype: int8, d_block: [none, 16]}
    # A weight gradient.
    - {groups: [2, 6], with: k_offsets, trans_a: true, m: 24, group_align: [1, 8],
       schedule: [data-parallel, stream-k]}

- name: precision-probes
  op: gemm
  dtype: [bf16, fp16, fp32]
  m: 32
  n: 32
  each:
    - {k: 64, inputs: [ties, subnormal, codes]}
    - {k: 1024, inputs: [cancelling, normal], schedule: split-k, splits: 4}
    - {k: 2048, inputs: [positive, heavy-tailed, alternating, repeated, sin-cos, "0.1"], types: "d:fp32"}

- name: large-offsets
  op: gemm
  dtype: bf16
  m: 33
  n: 24
  k: 40
  batch: 2
  strides: ["a:past-2^31", "b:past-2^32", "d:past-2^31"]

- name: call-sequences
  op: gemm
  m: 40
  n: 40
  k: 256
  schedule: stream-k
  after: [dtype=fp16, alpha=2, strides=padded, k=64, seed=1, workgroups=5]

- name: pairs
  op: gemm
  pick: pairs
  dtype: [bf16, fp16, fp32]
  m: [5, 70]
  n: [9, 137, 264]
  k: [24, 130]
  alpha: [1, 0.7]
  beta: [0, 1, -0.5]
  with: [none, bias, a_scale+b_scale]
  activation: [none, relu, gelu-tanh]
  magnitude: [1, 8]
  trans_b: [false, true]
  schedule: [data-parallel, split-k, stream-k]
  strides: [packed, padded]
