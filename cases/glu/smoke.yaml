- name: glu
  op: [glu, glu-backward]
  dtype: [fp32, fp16, bf16]
  rows: 12
  cols: 203
  each:
    - {activation: [silu, gelu-tanh, gelu-erf]}
    - {strides: interleaved}
