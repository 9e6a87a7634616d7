- name: scale-edges
  op: sdpa
  dtype: [bf16, fp16]
  scale: [2^-64, 2^-20, 2^-10, 0.3, 0.6931471805599453, 1, 16, 0, -0.3]
  heads: 1
  seq_q: 48
  seq_kv: 160
  with: lse

- name: position-probes
  op: sdpa
  pick: 24
  dtype: [bf16, fp16]
  inputs: [position, rising, falling]
  batch: 2
  heads: 2
  kv_heads: [1, 2]
  seq_q: [17, 40]
  seq_kv: [31, 64, 100]
  align: [top-left, bottom-right]
  window_left: [none, 0, 7, 32]
  window_right: [none, 0, 0, 5]

- name: leaks
  op: sdpa
  probe: true
  dtype: bf16
  batch: 2
  heads: 1
  head_dim: 32
  seq_q: 20
  seq_kv: 40
  each:
    - {causal: bottom-right, window_left: 9}
    - {with: [kv_lengths, q_offsets]}

- name: constant-v
  op: sdpa
  dtype: [bf16, fp16]
  heads: 1
  seq_q: 16
  seq_kv: 1024
  inputs: ["v:1", "long-tail+v:1", "long-tail+v:30000", "stairs-down+v:0.7", "v:positive"]

- name: shifted-logits
  op: sdpa
  heads: 1
  seq_q: 32
  seq_kv: 96
  with: lse
  each:
    - {dtype: [bf16, fp16], offset: [-100, 100, -1e4]}
    - {dtype: [bf16, fp16], offset: [-7e4, -1e7], inputs: "v:1"}
    # Below a mask's finite stand-in for -inf, the hidden keys win.
    - {offset: [-2e4, -7e4], causal: bottom-right, inputs: position}
    - {dtype: bf16, offset: 1e12, inputs: "v:1"}

- name: staircases
  op: sdpa
  dtype: [bf16, fp16]
  inputs: [stairs-up, stairs-down, long-tail]
  rescale: [eager, lazy]
  heads: 1
  seq_q: 32
  seq_kv: 320

- name: empty-sets
  op: sdpa
  dtype: [bf16, fp16]
  seq_q: 20
  each:
    - {seq_kv: 130, inputs: gaps, with: [mask+lse, bias+lse, mask+sinks+lse]}
    - {seq_kv: 0, with: [lse, sinks+lse]}
    - {seq_kv: 9, causal: bottom-right, with: lse, splits: 5}
    - {seq_kv: 200, causal: bottom-right, window_left: 3, with: lse, splits: 7}

- name: shapes
  op: sdpa
  pick: 24
  dtype: [bf16, fp16]
  heads: 1
  seq_q: [1, 15, 16, 31, 32, 33, 65]
  seq_kv: [1, 16, 31, 32, 33, 63, 64, 65, 129]
  head_dim: [64, 128, 256, 40]
  head_dim_v: [none, none, 64, 24]
  causal: [false, top-left, bottom-right]
  with: [none, lse]

- name: head-ratios
  op: sdpa
  seq_q: 2
  seq_kv: 40
  each: [{heads: 8, kv_heads: 2}, {heads: 28, kv_heads: 4}, {heads: 48, kv_heads: 2}]

- name: layouts
  op: sdpa
  pick: 16
  dtype: [bf16, fp16]
  batch: 2
  seq_q: 19
  seq_kv: 45
  layout: [bhsd, bshd]
  strides: [padded, misaligned, transposed, interleaved, broadcast, "v:padded", "k:transposed", "o:padded"]

- name: sequences
  op: sdpa
  pick: 8
  dtype: [bf16, fp16]
  batch: 5
  heads: 2
  kv_heads: [1, 2]
  seq_kv: 90
  causal: [false, bottom-right]
  each:
    - {seq_q: [1, 4], with: [kv_lengths+lse, block_table], page_size: [16, 7, 32], splits: [1, 3]}
    - {seq_q: 40, with: [q_offsets+lse, q_offsets+block_table], window_left: [none, 20]}

- name: parameters
  op: sdpa
  pick: 24
  dtype: [bf16, fp16]
  heads: 4
  kv_heads: 2
  seq_q: 20
  seq_kv: 150
  with: [sinks+lse, alibi_slopes+lse, bias, mask+lse, sinks+alibi_slopes, q_descale+k_descale+v_descale]
  softcap: [none, none, 1.5, 30]
  causal: [false, bottom-right]
  window_left: [none, 70]
  lse_base: [e, e, 2]
  splits: [1, 2, 3, 9]
  rescale: [eager, lazy]
  workgroups: [1, 3]

- name: fp8-cache
  op: sdpa
  dtype: [bf16, fp16]
  seq_q: 4
  seq_kv: 100
  with: k_descale+v_descale
  types: ["k:e4m3+v:e4m3", "k:e5m2fnuz+v:e4m3fnuz"]
  each:
    - {batch: 1}
    - {batch: 3, dtype: bf16, with: k_descale+v_descale+block_table, seq_kv: 45,
       types: ["k:e4m3+v:e4m3", "k:e5m2+v:e5m2", "k:e5m2fnuz+v:e4m3fnuz"]}

- name: token-scales
  op: sdpa
  dtype: bf16
  batch: 3
  heads: 4
  kv_heads: 2
  seq_q: 2
  seq_kv: 70
  types: ["k:int8+v:int8", "k:e4m3+v:e4m3"]
  each:
    - {with: [k_scale+v_scale+block_table+lse, k_scale+v_scale+kv_offsets]}
    - {with: k_scale+v_scale, dtype: fp16, layout: bshd, scale: [none, 0]}

# One cache serves as K and, in its first columns, as V. The first size is DeepSeek's.
- name: latent-decode
  op: sdpa
  dtype: bf16
  latent: true
  batch: 2
  heads: 16
  kv_heads: 1
  seq_q: 1
  seq_kv: 100
  with: [none, block_table+lse]
  each:
    - {head_dim: 576, head_dim_v: 512, scale: 0.07}
    - {head_dim: 144, head_dim_v: 128}

- name: precision-probes
  op: sdpa
  dtype: [bf16, fp16]
  heads: 1
  seq_q: 64
  seq_kv: 512
  each:
    - {inputs: [normal, uniform, positive, repeated, "k:repeated", integers, "v:subnormal"]}
    - {inputs: "v:positive", scale: [2^-12, 0.02], types: [none, "o:fp32"]}

- name: large-offsets
  op: sdpa
  batch: 2
  heads: 1
  seq_q: 3
  seq_kv: 37
  each:
    - {strides: ["k:past-2^31", "v:past-2^32", "o:past-2^31"]}
    - {with: block_table, pages: 300}

- name: call-sequences
  op: sdpa
  seq_q: 24
  scale: 0.25
  after: [scale=0.125, dtype=fp16, strides=padded, seq_kv=40, seed=1, causal=top-left]

- &backward
  name: backward-scales
  op: sdpa-backward
  dtype: [bf16, fp16]
  heads: 1
  seq_q: 64
  seq_kv: 96
  head_dim: 32
  each:
    - {scale: [2^-10, 0.3, -0.3]}
    - {scale: [0.3, 1], with: o+lse}

# Where dP - delta cancels, a 16-bit dP or delta stands out; and in long sums, 16-bit atomics do.
- <<: *backward
  name: backward-cancellation
  each:
    - {inputs: aligned, with: o+lse}
    - {inputs: aligned, dtype: fp16}
    - {seq_q: 32, seq_kv: 1024}

# An LSE below -88.7 overflows the padding of a tile. One far from 0 shows its own rounding.
- <<: *backward
  name: backward-shifted-logits
  seq_kv: 80
  each: [{offset: [-100, 30], with: o+lse}, {offset: -100}]

- <<: *backward
  name: backward-empty-sets
  seq_q: 20
  each:
    - {seq_kv: 130, inputs: gaps, with: [mask, bias, mask+sinks]}
    - {seq_kv: 9, causal: bottom-right}
    - {seq_kv: 0}
    - {batch: 3, seq_kv: 40, with: kv_lengths+bias}

- <<: *backward
  name: backward-shapes
  dtype: bf16
  each:
    - {seq_q: [1, 31, 33], seq_kv: 65, heads: 4, kv_heads: 2}
    - {seq_q: 96, causal: top-left, head_dim: 128}
    - {head_dim: 40, head_dim_v: [24, 72], window_left: 40, window_right: 9}
    - {with: [dq, dk+dv]}

- &pairs
  name: pairs
  op: sdpa
  pick: pairs
  dtype: [bf16, fp16]
  batch: 2
  heads: 2
  kv_heads: [1, 2]
  head_dim: 32
  seq_q: [1, 35]
  seq_kv: [29, 70]
  causal: [false, top-left, bottom-right]
  window_left: [none, 20]
  offset: [0, -120]
  softcap: [none, 200]
  with: [none, bias, mask, alibi_slopes, kv_lengths]
  strides: [packed, padded]
- {<<: *pairs, op: sdpa-backward, seq_q: [9, 35], offset: [0, -100], softcap: none, with: [none, o+lse, bias, mask, kv_lengths]}
