- name: model-sizes
  op: [rms-norm, layer-norm, rms-norm-backward, layer-norm-backward]
  dtype: [bf16, fp16, fp32]
  with: weight
  each: [{rows: 1024, cols: [768, 4096, 7168], inputs: [normal, outliers]}, {rows: 4, cols: 65537}, {rows: 66000, cols: 64}]
