- &softmax
  name: feature-types
  op: [softmax, softmax-backward]
  dtype: [fp32, fp16, bf16]
  shape: 2x3x37
  each:
    - {log: true}
    - {alpha: 0.7, beta: 0.3}
    - {axis: -2, flatten: true}
- {<<: *softmax, name: feature-magnitudes, dtype: [fp32, bf16], magnitude: [2^-40, 2^40]}
- {<<: *softmax, name: feature-lengths, dtype: [fp32, fp16], shape: 1x2x8195}
