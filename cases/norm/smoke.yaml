- &norm-smoke
  name: norm
  op: rms-norm
  dtype: [fp32, fp16, bf16]
  rows: 19
  cols: 203
  each:
    - {with: weight, inputs: [normal, graded]}
    - {with: weight+residual+residual_out+rstd, cols: 1024}
    - {weight_offset: 1, strides: padded}
- <<: *norm-smoke
  op: layer-norm
  each:
    - {with: weight+bias, inputs: [normal, graded]}
    - {with: weight+bias+residual+residual_out+mean+rstd, cols: 1024}
    - {offset: 8, strides: padded}
- <<: *norm-smoke
  op: rms-norm-backward
  each: [{with: weight, inputs: [normal, graded]}, {with: weight+residual, cols: 1024}, {weight_offset: 1}]
- <<: *norm-smoke
  op: layer-norm-backward
  each: [{with: weight+bias, inputs: [normal, graded]}, {with: weight+residual, cols: 1024}, {offset: 8}]
