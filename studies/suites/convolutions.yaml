# Convolutions for cuDNN or MIOpen, in one to three dimensions, four types and both layouts.
format: 1
cases:
  - &plane
    name: plane
    pick: 240
    op: [conv, conv-backward]
    dtype: [fp32, fp16, bf16]
    layout: [nchw, nhwc]
    with: [null, bias]
    inputs: [normal, positive, heavy-tailed, uniform, integers]
    batch: [1, 2, 5]
    in_channels: [4, 8, 12, 32, 64]
    out_channels: [4, 16, 20, 64]
    groups: [1, 2, 4]
    image: [13x13, 16x16, 14x23, 28x28]
    filter: [1, 2, 3, 5, 1x7]
    stride: [1, 2, 3x1]
    padding: [0, 1, 2x3]
    dilation: [1, 2]
    transposed: [false, true]
  # Where Winograd's algorithms and FFTs are on offer.
  - &dense {<<: *plane, name: dense, pick: 300, in_channels: [3, 4, 16, 33, 64, 96], groups: 1,
            batch: [1, 2, 4], image: [7x7, 14x14, 17x20], filter: [3, 5], stride: 1, padding: [0, 1, 2], dilation: 1}
  - &line {<<: *plane, name: line, pick: 170, image: [31, 128, 1000], filter: [1, 3, 4, 11], stride: [1, 2, 5], padding: [0, 1, 4]}
  - &volume {<<: *plane, name: volume, pick: 170, batch: [1, 2], image: [5x6x7, 8x8x8], filter: [1, 2, 3, 1x3x3],
             stride: [1, 2, 1x2x2], padding: [0, 1]}
  - {<<: *plane, name: longer, pick: 40, transposed: true, stride: [2, 3], output_padding: 1}
  - {<<: [&tf32 {dtype: fp32, math: tf32, contract: tf32, pick: 70}, *plane], name: plane-tf32}
  - {<<: [*tf32, *dense], name: dense-tf32}
  - {<<: [*tf32, *line], name: line-tf32}
  - {<<: [*tf32, *volume], name: volume-tf32}
