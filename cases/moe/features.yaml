- &moe
  name: feature-types
  op: moe
  dtype: [fp32, fp16, bf16]
  rows: 5
  cols: 37
  inner: 19
  activation: [silu, gelu-tanh, gelu-erf, relu]
- {<<: *moe, name: feature-magnitudes, dtype: bf16, magnitude: [2^-30, 32]}
- {<<: *moe, name: feature-lengths, dtype: fp16, rows: 2, cols: 4099, inner: 8, experts: 3}
