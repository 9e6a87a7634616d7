- name: widths
  op: &norms [rms-norm, layer-norm, rms-norm-backward, layer-norm-backward]
  pick: 15
  dtype: [fp32, fp16, bf16]
  rows: [1, 3, 17]
  cols: [3, 4, 7, 31, 32, 33, 63, 64, 65, 127, 129, 257, 768, 1025, 4096]
  with: [none, weight, weight]

# Where the variance is near eps or under it, eps shows.
- name: tiny-variances
  op: *norms
  dtype: [fp32, fp16, bf16]
  rows: 19
  cols: 128
  with: weight
  each:
    - {magnitude: 2^-10}
    - {inputs: graded, eps: 1e-12}
    - {inputs: "x:0"}

# A mean far beyond the spread, which E[x^2] - E[x]^2 loses.
- name: large-means
  op: [layer-norm, layer-norm-backward]
  rows: 16
  cols: [200, 2048]
  with: weight+bias
  each: [{dtype: fp32, offset: [30, -1000]}, {dtype: fp16, offset: 500}, {dtype: bf16, offset: 64}]

- name: precision-probes
  op: *norms
  dtype: [fp32, fp16, bf16]
  rows: 16
  cols: 512
  with: weight
  inputs: [outliers, positive, integers]

- name: mixed-types
  op: [rms-norm, layer-norm]
  dtype: [fp16, bf16]
  each:
    - {with: weight, types: ["weight:fp32", "y:fp32"]}
    - {with: weight+residual+residual_out, types: "residual:fp32+residual_out:fp32"}

# dweight and dbias are sums down the rows.
- name: long-columns
  op: [rms-norm-backward, layer-norm-backward]
  rows: 1030
  cols: 12
  with: weight
  each:
    - {dtype: [fp32, fp16, bf16]}
    - {dtype: bf16, types: "weight:fp32+dweight:fp32", inputs: positive}
    - {with: [weight+dx, weight+dweight], rows: 70}

- {name: layouts, op: *norms, dtype: fp16, shape: 2x3x50, with: weight+residual,
   strides: [misaligned, transposed, interleaved, "residual:padded", "x:past-2^32"]}

- {name: call-sequences, op: *norms, with: weight, after: [dtype=fp16, eps=0.1, cols=100, rows=3]}

- name: pairs
  op: *norms
  pick: pairs
  dtype: [fp32, fp16, bf16]
  rows: [1, 9]
  cols: [33, 1030]
  with: [none, weight, weight+residual]
  inputs: [normal, graded, outliers]
  offset: [0, 8]
  strides: [packed, misaligned]
