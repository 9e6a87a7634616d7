- name: cross-entropy
  op: [cross-entropy, cross-entropy-backward]
  dtype: [fp32, fp16, bf16]
  rows: 12
  cols: 203
  each:
    - {ignored: some, loss_reduction: [mean, none]}
    - {label_smoothing: 0.1, loss_reduction: sum}
    - {softcap: 3, magnitude: 2, cols: 1000}
