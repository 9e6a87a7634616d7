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
