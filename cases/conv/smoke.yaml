- name: conv
  op: [conv, conv-backward]
  dtype: [fp32, fp16, bf16]
  in_channels: 6
  out_channels: 4
  each:
    - {image: 7x9, padding: 1, with: bias}
    - {image: 7x9, stride: 2, groups: 2, layout: nhwc}
    - {image: 19, dilation: 3, padding: 2}
    - {image: 2x3x4, filter: 2, stride: 2, transposed: true}
