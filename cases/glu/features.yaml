- &glu
  name: feature-types
  op: [glu, glu-backward]
  dtype: [fp32, fp16, bf16]
  shape: 2x3x37
  each:
    - {activation: [silu, gelu-tanh, gelu-erf, relu, sigmoid]}
- {<<: *glu, name: feature-magnitudes, dtype: bf16, magnitude: [2^-30, 32]}
- {<<: *glu, name: feature-lengths, dtype: fp16, shape: 1x2x4099}
