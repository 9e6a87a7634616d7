- name: windows
  op: &convs [conv, conv-backward]
  dtype: [fp32, bf16]
  in_channels: 4
  out_channels: 8
  each:
    - {filter: 1, stride: 2}
    - {filter: 1x7, padding: 0x3, layout: nhwc}
    - {filter: 5, padding: 2, groups: 4}
    - {image: 2x3, padding: 3}
    - {image: 4x5, filter: 4, stride: 2, padding: 1, transposed: true, with: bias}
    - {image: 2100, batch: 1, filter: 2, groups: 4, with: bias}

- {name: precision-probes, op: *convs, dtype: [fp32, fp16, bf16], image: 5x6, padding: 1,
   inputs: [integers, positive]}

- {name: layouts, op: *convs, dtype: fp16, image: 5x6, padding: 1,
   strides: [misaligned, transposed, "x:padded", "x:past-2^32"]}

- {name: call-sequences, op: *convs, image: 5x6, after: [dtype=fp16, padding=1]}
