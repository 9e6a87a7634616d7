- name: rope
  op: [rope, rope-backward]
  dtype: [fp32, fp16, bf16]
  batch: 2
  seq_q: 13
  each:
    - {pairs: [halves, adjacent]}
    - {with: positions, unshared: true, layout: bshd, rotary_dim: 24}
    - {base: 10000, max_position: 4096}
