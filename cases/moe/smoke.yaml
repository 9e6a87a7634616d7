- {name: moe, op: moe, dtype: [fp32, fp16, bf16], rows: 7, cols: 40, inner: 24,
   routes: [uneven, even, same, partial]}
