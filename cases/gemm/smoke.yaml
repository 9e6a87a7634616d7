- name: gemm
  op: gemm
  dtype: [bf16, fp16, fp32]
  m: 72
  n: 40
  k: 264
  each:
    - {inputs: [normal, integers]}
    - {k: 77, trans_b: true, alpha: 0.75, beta: -0.5}
    - {with: bias+e, activation: gelu-tanh, magnitude: 0.25, schedule: persistent, workgroups: 2}
    - {with: bias, activation: relu, schedule: stream-k, workgroups: 13, reduction: [linear, tree, atomic, parallel]}

- name: served-gemms
  op: gemm
  m: 36
  n: 20
  k: 136
  each:
    - {dtype: int8, schedule: stream-k, workgroups: 5}
    - {dtype: fp16, types: "b:uint4", with: b_scale+b_zero, scaling: block, inputs: calibrated}
    - {dtype: e4m3, with: a_scale+b_scale, scaling: block, scale_block: 64, scale_block_n: 16}
    - {dtype: bf16, groups: 5}
