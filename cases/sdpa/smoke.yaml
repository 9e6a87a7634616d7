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
