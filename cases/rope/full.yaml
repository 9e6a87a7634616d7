- {name: model-sizes, op: [rope, rope-backward], dtype: [bf16, fp16, fp32], heads: 8, seq_q: 2048, head_dim: 128,
   pairs: [halves, adjacent], each: [{layout: [bhsd, bshd]}, {base: 1e6, max_position: 32768}]}
