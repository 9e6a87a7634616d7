# For a GPU, before a release: standard, with every softmax width and production sizes.
format: 1
include: [standard]
cases:
  - {name: every-width, op: softmax, dtype: fp16, rows: 3, cols: 1..4096}
  - {name: long-rows, op: softmax, dtype: [fp32, bf16], log: [false, true], rows: 4, cols: [65537, 1000003],
     inputs: [normal, long-tail, stairs-up]}

  - name: all-features
    op: sdpa
    pick: 400
    dtype: [bf16, fp16]
    inputs: [normal, uniform, repeated, position, rising, falling, stairs-up, stairs-down, long-tail, "v:positive"]
    batch: [1, 3]
    heads: 4
    kv_heads: [1, 2, 4]
    seq_q: [1, 33, 127, 128, 257]
    seq_kv: [63, 128, 129, 500, 1025]
    head_dim: [64, 128, 256]
    scale: [none, none, 2^-64, 2^-10, 0.5, 1]
    align: [top-left, bottom-right]
    window_left: [none, none, 0, 100]
    window_right: [none, 0, 0, 17]
    softcap: [none, none, 20]
    with: [none, lse, sinks+lse, alibi_slopes, bias+lse, mask, kv_lengths+lse, block_table, q_offsets+lse]
    rescale: [eager, lazy]
    splits: [1, 2, 5, 40]
    strides: [packed, packed, padded]

  - name: long-sequences
    op: sdpa
    dtype: [bf16, fp16]
    head_dim: 128
    with: lse
    each:
      - {heads: 8, kv_heads: 2, seq_q: 2048, causal: top-left}
      - {heads: 2, seq_q: 1, seq_kv: 65536, inputs: [normal, "long-tail+v:1"]}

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
