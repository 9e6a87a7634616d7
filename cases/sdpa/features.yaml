- &sdpa
  name: feature-types
  op: sdpa
  dtype: [bf16, fp16, fp32, e4m3]
  batch: 2
  heads: 2
  seq_q: 7
  seq_kv: 45
  head_dim: 32
  each:
    - {scale: 0.3, layout: bshd}
    - {causal: bottom-right, window_left: 30}
    - {causal: top-left}
    - {softcap: 5, dropout: [none, 0.25]}
    - {with: lse, lse_base: 2, empty_lse: 0}
    - {with: [bias, sinks, q_descale+k_descale+v_descale, kv_lengths, q_offsets, block_table]}
    - {with: k_scale+v_scale}
    - {with: [mask, alibi_slopes], unshared: true}
    - {kv_heads: 1, head_dim_v: 16}
- {<<: *sdpa, name: feature-magnitudes, dtype: bf16, batch: 1, magnitude: [2^-40, 32]}
- {<<: *sdpa, name: feature-lengths, dtype: fp16, batch: 1, seq_q: 2, seq_kv: 4099, head_dim: 16}
# Sequences of unequal lengths, and an empty one.
- <<: *sdpa
  name: feature-raggedness
  dtype: bf16
  batch: 4
  with: kv_lengths
  each:
    - {scale: 0.3, layout: bshd}
    - {causal: bottom-right, window_left: 10}
    - {causal: top-left}
    - {softcap: 5, dropout: [none, 0.25]}
    - {with: kv_lengths+lse, lse_base: 2, empty_lse: 0}
    - {with: [kv_lengths+bias, kv_lengths+mask, kv_lengths+sinks, kv_lengths+alibi_slopes, q_offsets+sinks,
              q_offsets+alibi_slopes, block_table+bias, kv_lengths+q_descale+k_descale+v_descale]}
    - {with: kv_lengths+k_scale+v_scale}
    - {kv_heads: 1, head_dim_v: 16}
- &sdpa-backward
  name: feature-types
  op: sdpa-backward
  dtype: [bf16, fp16, fp32]
  batch: 2
  heads: 2
  seq_q: 7
  seq_kv: 45
  head_dim: 32
  scale: 0.15
  each:
    - {layout: bshd, kv_heads: 1, head_dim_v: 48}
    - {causal: bottom-right, window_left: 30, softcap: 5, dropout: 0.25}
    - {with: o+lse+q_offsets, lse_base: 2, empty_lse: 0}
    - {with: o+lse+alibi_slopes}
    - {with: bias+sinks+kv_lengths+mask+alibi_slopes, unshared: true}
- {<<: *sdpa-backward, name: feature-magnitudes, dtype: bf16, batch: 1, magnitude: [2^-30, 32], scale: 2^-13}
- <<: *sdpa-backward
  name: feature-lengths
  dtype: bf16
  batch: 1
  heads: 1
  seq_q: 2
  seq_kv: 4099
  head_dim: 16
  each:
    - {scale: 0.15, layout: bshd, causal: bottom-right, window_left: 3000, softcap: 5, dropout: 0.25}
    - {with: o+lse+q_offsets, lse_base: 2, empty_lse: 0}
    - {with: o+lse+bias+sinks+kv_lengths+mask+alibi_slopes, inputs: "alibi_slopes:0.001"}
- name: feature-raggedness
  op: sdpa-backward
  dtype: bf16
  batch: 4
  heads: 2
  seq_q: 7
  seq_kv: 45
  head_dim: 32
  each:
    - {with: kv_lengths, scale: 0.15, layout: bshd, kv_heads: 1, head_dim_v: 48}
    - {with: q_offsets+sinks, causal: bottom-right, window_left: 30, softcap: 5, dropout: 0.25}
    - {with: o+lse+q_offsets, lse_base: 2, empty_lse: 0}
    - {with: bias+sinks+kv_lengths+mask+alibi_slopes, unshared: true}
