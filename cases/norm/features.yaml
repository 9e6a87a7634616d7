- &rms-norm
  name: feature-types
  op: rms-norm
  dtype: [fp32, fp16, bf16]
  shape: 2x3x37
  each:
    - {with: [weight+rstd, residual+residual_out]}
    - {weight_offset: 1, eps: 0.01}
- {<<: *rms-norm, name: feature-magnitudes, dtype: bf16, magnitude: [2^-40, 2^30]}
- {<<: *rms-norm, name: feature-lengths, dtype: fp16, shape: 1x2x4099}

- &layer-norm
  name: feature-types
  op: layer-norm
  dtype: [fp32, fp16, bf16]
  shape: 2x3x37
  each:
    - {with: [weight+bias+mean+rstd, residual+residual_out]}
    - {eps: 0.01}
- {<<: *layer-norm, name: feature-magnitudes, dtype: bf16, magnitude: [2^-40, 2^30]}
- {<<: *layer-norm, name: feature-lengths, dtype: fp16, shape: 1x2x4099}

- &rms-norm-backward
  name: feature-types
  op: rms-norm-backward
  dtype: [fp32, fp16, bf16]
  shape: 2x3x37
  each:
    - {with: [weight, residual]}
    - {weight_offset: 1, eps: 0.01}
- {<<: *rms-norm-backward, name: feature-magnitudes, dtype: bf16, magnitude: [2^-40, 2^30]}
- {<<: *rms-norm-backward, name: feature-lengths, dtype: fp16, shape: 1x2x4099}

- &layer-norm-backward
  name: feature-types
  op: layer-norm-backward
  dtype: [fp32, fp16, bf16]
  shape: 2x3x37
  each:
    - {with: [weight+bias, residual]}
    - {eps: 0.01}
- {<<: *layer-norm-backward, name: feature-magnitudes, dtype: bf16, magnitude: [2^-40, 2^30]}
- {<<: *layer-norm-backward, name: feature-lengths, dtype: fp16, shape: 1x2x4099}
