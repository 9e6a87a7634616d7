- name: sdpa-merge
  op: sdpa-merge
  dtype: [fp32, fp16, bf16]
  each:
    - {with: [none, lse]}
    - {with: lse, inputs: gaps}
    - {with: lse, lse_base: 2, parts: 40}
