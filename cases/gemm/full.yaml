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
