- name: activation-ranges
  op: &glus [glu, glu-backward]
  dtype: [fp32, fp16, bf16]
  rows: 4
  cols: 500
  activation: [silu, gelu-tanh, gelu-erf, relu, sigmoid]
  inputs: ramp

- {name: widths, op: *glus, pick: 9, dtype: [fp32, fp16, bf16], rows: [1, 3, 17],
   cols: [1, 7, 31, 32, 33, 255, 257, 1025, 11008]}

- {name: precision-probes, op: *glus, dtype: [fp32, fp16, bf16], rows: 8, cols: 256,
   inputs: [integers, "x:subnormal"], activation: [silu, relu]}

- {name: layouts, op: *glus, dtype: fp16, shape: 2x3x50,
   strides: [misaligned, transposed, "up:padded", "up:broadcast", "x:past-2^32"]}

- {name: call-sequences, op: *glus, after: [dtype=fp16, activation=relu, cols=100]}
