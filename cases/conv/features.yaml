- &conv
  name: feature-types
  op: [conv, conv-backward]
  dtype: [fp32, fp16, bf16]
  in_channels: 33
  out_channels: 6
  groups: 3
  with: bias
  filter: 2
  stride: 2x3x2
  padding: 1x2x1
  dilation: 2x2x3
  each:
    - {image: 3x4x5}
    - {image: 2x2x2, transposed: true, output_padding: 1, layout: nhwc}
- {<<: *conv, name: feature-magnitudes, dtype: bf16, magnitude: [2^-30, 32]}
- {<<: *conv, name: feature-lengths, dtype: fp16, batch: 1, in_channels: 4098, out_channels: 3,
   each: [{image: 1x1x2}, {image: 1x2x1, transposed: true, output_padding: 1, layout: nhwc}]}
