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
