# A first look: each operation's main features, in seconds.
format: 1
cases:
  - name: attention
    op: sdpa
    dtype: [bf16, fp16]
    heads: 2
    seq_q: 40
    seq_kv: 136
    each:
      - {with: lse}
      - {scale: 0.5, head_dim: 128}
      - {causal: [top-left, bottom-right], inputs: position}
      - {causal: bottom-right, window_left: 20, with: lse, inputs: falling}
      - {heads: 4, kv_heads: 2, softcap: 2, with: sinks+alibi_slopes+lse}
      - {with: bias+mask, strides: padded}
      - {seq_q: 70, seq_kv: 33, causal: bottom-right, with: lse}
      - {batch: 3, seq_q: 3, with: block_table}
      - {batch: 4, with: q_offsets, causal: bottom-right}

  - name: softmax
    op: softmax
    dtype: [fp32, fp16, bf16]
    log: [false, true]
    each:
      - {rows: 24, cols: [77, 256, 1000]}
      - {rows: 6, cols: 200, offset: [-1e4, 100]}
      - {rows: 6, cols: 130, inputs: gaps}
      - {shape: 2x9x4x5, mode: channel}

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
