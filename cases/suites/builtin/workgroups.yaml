# Stream-K's error against the number of workgroups that share the tiles.
format: 1
over: workgroups
kernels: [gemm]
cases:
  - name: workgroups
    op: gemm
    dtype: fp16
    types: d:fp32
    m: 64
    n: 48
    k: 4096
    schedule: stream-k
    reduction: [linear, tree, atomic, parallel]
    workgroups: [1..8, 12, 16, 31, 64, 100, 256]
