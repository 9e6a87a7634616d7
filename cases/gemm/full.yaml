# The sizes and data of TensileLite's Stream-K tests.
- name: stream-k-sizes
  op: gemm
  dtype: fp16
  inputs: sin-cos
  strides: transposed
  bias_axis: m
  beta: 1
  with: bias+e
  types: bias:fp32
  activation: [relu, gelu-tanh, dgelu-tanh]
  each:
    - {m: 512, n: 512, k: [512, 8192], schedule: [data-parallel, persistent, split-k]}
    - {m: 129, n: 97, k: 1030, schedule: [data-parallel, persistent, split-k]}
    - {m: 1031, n: 1031, k: 4103, schedule: [data-parallel, persistent, split-k]}
    - {m: 512, n: 512, k: [512, 8192], schedule: stream-k, assignment: &all [static, work-queue, hybrid],
       reduction: &ways [linear, tree, atomic, parallel]}
    - {m: 129, n: 97, k: 1030, schedule: stream-k, assignment: *all, reduction: *ways}
    - {m: 1031, n: 1031, k: 4103, schedule: stream-k, assignment: *all, reduction: *ways}

- name: long-sums
  op: gemm
  dtype: [bf16, fp16, fp32]
  types: d:fp32
  m: 64
  n: 64
  k: [8192, 65536]
  inputs: [normal, positive, heavy-tailed, cancelling, repeated, sin-cos]
  schedule: [data-parallel, stream-k]

- name: served-sizes
  op: gemm
  trans_b: true
  schedule: [data-parallel, stream-k]
  each:
    - {dtype: int8, m: 64, n: 1024, k: 8192, with: [none, a_scale+b_scale]}
    - {dtype: fp16, types: "b:uint4+b_scale:fp16", with: b_scale+b_zero, scaling: block, scale_block: 128,
       inputs: calibrated, m: [1, 16], n: 4096, k: 4096}
    - {dtype: e4m3, with: a_scale+b_scale, scaling: block, scale_block: 128, scale_block_n: 128,
       inputs: calibrated, m: 64, n: 576, k: 7168}
    - {dtype: bf16, groups: 32, m: 256, n: 512, k: 2048}
