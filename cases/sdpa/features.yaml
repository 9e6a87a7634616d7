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
    - {softcap: 5}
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
    - {softcap: 5}
    - {with: kv_lengths+lse, lse_base: 2, empty_lse: 0}
    - {with: [kv_lengths+bias, kv_lengths+mask, kv_lengths+sinks, kv_lengths+alibi_slopes, q_offsets+sinks,
              q_offsets+alibi_slopes, block_table+bias, kv_lengths+q_descale+k_descale+v_descale]}
    - {with: kv_lengths+k_scale+v_scale}
    - {kv_heads: 1, head_dim_v: 16}
