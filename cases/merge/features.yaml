- &merge {name: feature-types, op: sdpa-merge, dtype: [fp32, fp16, bf16], parts: 37, seq_q: 3, head_dim: 37,
          with: lse, each: [{lse_base: e}, {lse_base: 2, empty_lse: 0}]}
- {<<: *merge, name: feature-magnitudes, dtype: [fp32, bf16], magnitude: [2^-40, 32]}
- {<<: *merge, name: feature-lengths, dtype: fp16, parts: 4099, seq_q: 1, head_dim: 8}
