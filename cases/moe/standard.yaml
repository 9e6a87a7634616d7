- name: expert-shapes
  op: moe
  pick: 10
  dtype: [fp32, fp16, bf16]
  rows: [1, 9, 33]
  cols: [16, 33, 64]
  inner: [8, 31, 65]
  experts: [8, 64]
  top_k: [1, 2, 8]
  routes: [uneven, even, same, partial]

- {name: layouts, op: moe, dtype: bf16, strides: [padded, transposed], types: "routing:int64+routing_weights:bf16"}
