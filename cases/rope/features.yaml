- &rope
  name: feature-types
  op: [rope, rope-backward]
  dtype: [fp32, fp16, bf16]
  batch: 2
  seq_q: 37
  head_dim: 10
  each:
    - {pairs: [halves, adjacent], unshared: true}
    - {layout: bshd, rotary_dim: 6, with: positions}
    - {base: 10000, with: positions, unshared: true}
- {<<: *rope, name: feature-magnitudes, dtype: bf16, magnitude: [2^-40, 2^30]}
- {<<: *rope, name: feature-lengths, dtype: fp16, batch: 1, heads: 1, seq_q: 4099, head_dim: 8}
