- name: model-sizes
  op: [glu, glu-backward]
  dtype: [bf16, fp16, fp32]
  activation: [silu, gelu-tanh]
  each: [{rows: 256, cols: 14336, magnitude: 3}, {rows: 66000, cols: 16}]
