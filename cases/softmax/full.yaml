- {name: every-width, op: softmax, dtype: fp16, rows: 3, cols: 1..4096}
- {name: long-rows, op: softmax, dtype: [fp32, bf16], log: [false, true], rows: 4, cols: [65537, 1000003],
   inputs: [normal, long-tail, stairs-up]}
