- name: model-sizes
  op: [conv, conv-backward]
  dtype: [bf16, fp16, fp32]
  layout: [nchw, nhwc]
  each:
    - {in_channels: 3, out_channels: 64, image: 224x224, filter: 7, stride: 2, padding: 3}
    - {in_channels: 128, out_channels: 128, image: 28x28, padding: 1}
    - {in_channels: 96, out_channels: 96, groups: 96, image: 56x56, filter: 7, padding: 3}
