- &loss
  name: feature-types
  op: cross-entropy
  dtype: [fp32, fp16, bf16]
  shape: 2x3x37
  each:
    - {loss_reduction: [mean, sum]}
    - {loss_reduction: none, ignored: some, ignore_index: 5}
    - {label_smoothing: 0.1}
    - {softcap: 30}
    - {with: lse}
- {<<: *loss, name: feature-magnitudes, dtype: bf16, magnitude: [2^-40, 32]}
- {<<: *loss, name: feature-lengths, dtype: fp16, shape: 1x2x4099}

- &loss-backward
  name: feature-types
  op: cross-entropy-backward
  dtype: [fp32, fp16, bf16]
  shape: 2x3x37
  each:
    - {loss_reduction: [mean, sum]}
    - {loss_reduction: none, ignored: some, ignore_index: 5}
    - {label_smoothing: 0.1}
    - {softcap: 30}
- {<<: *loss-backward, name: feature-magnitudes, dtype: bf16, magnitude: [2^-40, 32]}
- {<<: *loss-backward, name: feature-lengths, dtype: fp16, shape: 1x2x4099}
