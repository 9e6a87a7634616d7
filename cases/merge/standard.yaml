- {name: shapes, op: sdpa-merge, pick: 12, dtype: [fp32, fp16, bf16], parts: [1, 2, 3, 32, 33, 65], seq_q: [1, 17],
   head_dim: [1, 40, 128, 256], with: [none, lse]}
- {name: shifted-logits, op: sdpa-merge, dtype: [fp32, bf16], with: lse, offset: [-1e4, -100, 100, 1e4]}
- {name: empty-sets, op: sdpa-merge, dtype: [fp32, fp16], with: lse, inputs: gaps, parts: [1, 9], empty_lse: [-inf, 0]}
# Split-KV kernels keep their parts in fp32.
- {name: precision-probes, op: sdpa-merge, dtype: [fp16, bf16], types: [none, "o_parts:fp32"], parts: 16,
   inputs: [stairs-up, "o_parts:positive", "o_parts:1"]}
- {name: layouts, op: sdpa-merge, with: lse, strides: [padded, misaligned, transposed, "o_parts:past-2^32"]}
