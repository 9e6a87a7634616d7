- name: model-sizes
  op: [cross-entropy, cross-entropy-backward]
  dtype: [bf16, fp16, fp32]
  ignored: some
  loss_reduction: [mean, none]
  each: [{rows: 64, cols: [32000, 50257, 128256], magnitude: 3}, {rows: 16, cols: 256000, softcap: 30, magnitude: 10}]
