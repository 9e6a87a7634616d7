- name: widths
  op: softmax
  pick: 60
  dtype: [fp32, fp16, bf16]
  log: [false, true]
  rows: [2, 3, 17]
  cols: [1, 2, 3, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 255, 256, 257, 1023, 1025, 4096]

- name: shifted-logits
  op: softmax
  dtype: [fp32, bf16]
  log: [false, true]
  rows: 5
  cols: 190
  offset: [-100, 100, -1e4, -7e4, -1e7, 1e12]

- name: staircases
  op: softmax
  dtype: [fp32, fp16, bf16]
  log: [false, true]
  rows: 6
  cols: [250, 2000]
  inputs: [stairs-up, stairs-down, long-tail, gaps]

- name: precision-probes
  op: softmax
  dtype: [fp32, fp16, bf16]
  rows: 32
  each:
    - {cols: 256, magnitude: [2^-12, 4, 30]}
    - {cols: 256, inputs: [integers, repeated, heavy-tailed, "0.3"]}
    - {rows: 2, cols: 30000, inputs: [normal, long-tail]}

- name: layouts
  op: softmax
  dtype: [fp32, fp16]
  each:
    - {rows: 7, cols: 50, strides: [padded, misaligned, transposed, interleaved, broadcast, "x:padded"]}
    - {shape: 3x5x4x6, mode: [instance, channel], log: [false, true]}
    - {shape: 3x20x7, axis: [0, 1, 2]}

- name: parameters
  op: softmax
  dtype: [fp32, fp16, bf16]
  log: [false, true]
  alpha: [0.7, -2]
  beta: [0, 0.3]

- {name: large-grids, op: softmax, dtype: fp16, rows: 66000, cols: 2}

- name: call-sequences
  op: softmax
  dtype: fp32
  after: [dtype=bf16, strides=padded, cols=100, rows=3, seed=1, log=true, alpha=2]

# Softmax, backward

- {name: widths, op: softmax-backward, pick: 18, dtype: [fp32, fp16, bf16], log: [false, true], rows: [2, 17],
   cols: [2, 3, 31, 32, 33, 64, 65, 257, 4096]}

# With a common part in dy, the difference cancels.
- name: precision-probes
  op: softmax-backward
  dtype: [fp32, bf16]
  log: [false, true]
  rows: 16
  cols: 256
  each: [{offset: 16}, {inputs: [positive, integers]}]

- {name: layouts, op: softmax-backward, dtype: fp16, rows: 7, cols: 50,
   strides: [misaligned, transposed, "dy:broadcast", "dy:padded", "dx:past-2^32"]}

- name: pairs
  op: [softmax, softmax-backward]
  pick: pairs
  dtype: [fp32, fp16, bf16]
  rows: [2, 5]
  cols: [7, 130, 1030]
  log: [false, true]
  alpha: [1, 0.7]
  beta: [0, 0.3]
  offset: [0, -200]
  strides: [packed, misaligned]
