- name: shapes
  op: &ropes [rope, rope-backward]
  pick: 12
  dtype: [fp32, fp16, bf16]
  batch: [1, 3]
  heads: [1, 5]
  seq_q: [1, 16, 33]
  head_dim: [2, 40, 64, 96, 128, 256]
  pairs: [halves, adjacent]
  layout: [bhsd, bshd]

# An angle's error grows with the position.
- name: far-positions
  op: *ropes
  dtype: [fp32, fp16, bf16]
  heads: 1
  seq_q: 24
  head_dim: 128
  each:
    - {base: 10000, max_position: 4096}
    - {base: 500000, max_position: 131072, pairs: adjacent}
    - {max_position: 66000, head_dim: 2}

- {name: partial-rotation, op: *ropes, dtype: [fp32, bf16], head_dim: 80, rotary_dim: 32, seq_q: 9,
   pairs: [halves, adjacent], base: [none, 10000], with: positions}

- name: mixed-types
  op: *ropes
  dtype: [fp16, bf16]
  batch: 2
  each: [{types: "cos:fp32+sin:fp32"}, {with: positions, types: "positions:int32"}]

- {name: layouts, op: *ropes, dtype: fp16, batch: 2, seq_q: 9,
   strides: [padded, misaligned, transposed, interleaved, "cos:padded+sin:transposed"]}
- {name: large-offsets, op: rope, batch: 2, seq_q: 3, strides: ["x:past-2^32", "y:past-2^31"]}

- {name: call-sequences, op: *ropes, base: 10000, with: positions, after: [dtype=fp16, base=100, seq_q=5, seed=1]}

- name: pairs
  op: *ropes
  pick: pairs
  dtype: [fp32, bf16]
  batch: 2
  seq_q: [1, 19]
  head_dim: 24
  rotary_dim: [none, 16]
  pairs: [halves, adjacent]
  layout: [bhsd, bshd]
  base: [none, 10000]
  with: [none, positions]
  strides: [packed, padded]
