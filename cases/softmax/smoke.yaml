- name: softmax
  op: softmax
  dtype: [fp32, fp16, bf16]
  log: [false, true]
  each:
    - {rows: 24, cols: [77, 256, 1000]}
    - {rows: 6, cols: 200, offset: [-1e4, 100]}
    - {rows: 6, cols: 130, inputs: gaps}
    - {shape: 2x9x4x5, mode: channel}

- name: softmax-backward
  op: softmax-backward
  dtype: [fp32, fp16, bf16]
  log: [false, true]
  each:
    - {rows: 12, cols: [77, 1000]}
    - {shape: 2x9x4x5, mode: channel, strides: padded}
