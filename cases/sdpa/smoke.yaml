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
- name: attention-backward
  op: sdpa-backward
  dtype: [bf16, fp16]
  heads: 1
  seq_q: 40
  seq_kv: 72
  head_dim: 32
  each:
    - {causal: [none, bottom-right]}
    - {heads: 2, kv_heads: 1, head_dim_v: 48, with: o+lse}
    - {softcap: 2, dropout: 0.25, with: sinks}
    - {seq_q: 20, with: bias+mask, strides: padded}
    - {batch: 4, seq_q: 20, seq_kv: 40, with: q_offsets}
