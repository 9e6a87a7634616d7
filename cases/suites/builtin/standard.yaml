# For every change: types, scale edges, masks, shapes and schedules, over all input families.
format: 1
include: [smoke, regressions, features]
cases:
  # Attention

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

  # Softmax

  - name: widths
    op: softmax
    pick: 60
    dtype: [fp32, fp16, bf16]
    log: [false, true]
    rows: [2, 3, 17]
    cols: [1, 2, 3, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 255, 256, 257, 1023, 1025, 4096]

  - name: shifted-logits
    op: softmax
    dtype: [fp32, bf16]
    log: [false, true]
    rows: 5
    cols: 190
    offset: [-100, 100, -1e4, -7e4, -1e7, 1e12]

  - name: staircases
    op: softmax
    dtype: [fp32, fp16, bf16]
    log: [false, true]
    rows: 6
    cols: [250, 2000]
    inputs: [stairs-up, stairs-down, long-tail, gaps]

  - name: precision-probes
    op: softmax
    dtype: [fp32, fp16, bf16]
    rows: 32
    each:
      - {cols: 256, magnitude: [2^-12, 4, 30]}
      - {cols: 256, inputs: [integers, repeated, heavy-tailed, "0.3"]}
      - {rows: 2, cols: 30000, inputs: [normal, long-tail]}

  - name: layouts
    op: softmax
    dtype: [fp32, fp16]
    each:
      - {rows: 7, cols: 50, strides: [padded, misaligned, transposed, interleaved, broadcast, "x:padded"]}
      - {shape: 3x5x4x6, mode: [instance, channel], log: [false, true]}
      - {shape: 3x20x7, axis: [0, 1, 2]}

  - name: parameters
    op: softmax
    dtype: [fp32, fp16, bf16]
    log: [false, true]
    alpha: [0.7, -2]
    beta: [0, 0.3]

  - {name: large-grids, op: softmax, dtype: fp16, rows: 66000, cols: 2}

  - name: call-sequences
    op: softmax
    dtype: fp32
    after: [dtype=bf16, strides=padded, cols=100, rows=3, seed=1, log=true, alpha=2]

  # GEMM

  - name: exact-integers
    op: gemm
    pick: 48
    inputs: integers
    dtype: [bf16, fp16, fp32]
    types: ["d:fp32", "d:fp32", none]
    m: [33, 64, 70]
    n: [31, 40]
    k: [255, 256, 257, 520]
    with: [none, bias]
    schedule: [persistent, split-k, stream-k, stream-k]
    assignment: [static, work-queue, hybrid]
    reduction: [linear, tree, atomic, parallel]
    workgroups: [1, 2, 3, 7, 17, 64]
    splits: [none, 2, 3, 100]
    depth_u: [16, 32, 64]

  - name: forced-schedules
    op: gemm
    dtype: fp16
    m: 48
    n: 40
    k: 1030
    with: bias+e
    activation: relu
    schedule: stream-k
    assignment: [static, work-queue, hybrid]
    reduction: [linear, tree, atomic, parallel]
    workgroups: [3, 23]

  - name: shapes
    op: gemm
    pick: 30
    dtype: [bf16, fp16, fp32]
    m: [1, 15, 16, 31, 32, 33, 100]
    n: [1, 16, 31, 32, 33, 64]
    k: [1, 15, 16, 17, 63, 64, 65, 200]
    batch: [none, none, 3]
    trans_a: [false, true]
    trans_b: [false, true]

  - name: empty-sets
    op: gemm
    dtype: [bf16, fp32]
    m: 40
    n: 24
    each:
      - {k: 0, with: bias, beta: 1, schedule: [data-parallel, stream-k]}
      - {k: 64, with: c, beta: 0}
      - {k: 64, alpha: 0, beta: 2, inputs: "a:nan"}

  - name: layouts
    op: gemm
    dtype: [bf16, fp32]
    m: 40
    n: 24
    k: 56
    beta: 0.5
    batch: 2
    strides: [padded, misaligned, transposed, interleaved, broadcast, "a:transposed", "d:padded"]

  - name: parameters
    op: gemm
    pick: 40
    dtype: [bf16, fp16, fp32]
    m: 48
    n: 48
    k: 136
    magnitude: 0.375
    alpha: [1, 0.7, -2]
    beta: [0, 0, 1, -0.3]
    activation: [none, relu, gelu-tanh, gelu-tanh, gelu-erf, silu, drelu, dgelu-tanh, dgelu-erf]
    with: [none, bias, bias, bias+e]
    bias_axis: [n, n, m]
    schedule: [data-parallel, split-k, stream-k]
    reduction: [linear, parallel]

  - name: fp8-scales
    op: gemm
    dtype: [e4m3, e5m2, e4m3fnuz]
    m: 64
    n: 48
    k: 256
    trans_b: true
    each:
      - {with: a_scale+b_scale, scaling: [scalar, vector]}
      - {with: a_scale+b_scale+bias, types: "d:fp16+bias:fp16", activation: relu}
      - {with: a_scale+b_scale+d_scale, types: "d:e4m3", saturate: true, magnitude: 4}
      - {inputs: codes, k: 48}

  - name: block-scales
    op: gemm
    m: 36
    n: 24
    with: a_scale+b_scale
    scaling: block
    inputs: scales
    each:
      # MX formats: an e8m0 scale for 32 elements.
      - {dtype: [e4m3, e5m2, e2m3, e3m2, e2m1], types: &mx "a_scale:e8m0+b_scale:e8m0", k: [128, 80],
         trans_b: true, inputs: [scales, wide-scales]}
      - {dtype: [e4m3, e2m3, e3m2, e2m1], types: "a_scale:e8m0+b_scale:e8m0+d:fp32", k: 256,
         inputs: ["scales+a:integers+b:integers", "scales+a:codes+b:identity"]}
      - {dtype: e4m3, types: "b:e2m1+a_scale:e8m0+b_scale:e8m0", k: 128}
      # e8m0 has no zero: its lowest code is 2^-127.
      - {dtype: e2m1, types: *mx, k: 64, inputs: "a_scale:2^-127+b_scale:2^100"}
      - {dtype: [e4m3, e2m1], types: *mx, k: 512, schedule: [split-k, stream-k]}
      - {dtype: e2m1, types: *mx, k: 96, batch: 3, unshared: [false, true]}
      # NVFP4: an e4m3 scale for 16 elements.
      - {dtype: e2m1, types: "a_scale:e4m3+b_scale:e4m3", scale_block: 16, k: [128, 72], inputs: [normal, scales]}
      # fp32 scales for 128.
      - {dtype: [e4m3, e4m3fnuz], scale_block: 128, k: [256, 300], inputs: normal}

  - name: precision-probes
    op: gemm
    dtype: [bf16, fp16, fp32]
    m: 32
    n: 32
    each:
      - {k: 64, inputs: [ties, subnormal, codes]}
      - {k: 1024, inputs: [cancelling, normal], schedule: split-k, splits: 4}
      - {k: 2048, inputs: [positive, heavy-tailed, alternating, repeated, sin-cos, "0.1"], types: "d:fp32"}

  - name: large-offsets
    op: gemm
    dtype: bf16
    m: 33
    n: 24
    k: 40
    batch: 2
    strides: ["a:past-2^31", "b:past-2^32", "d:past-2^31"]

  - name: call-sequences
    op: gemm
    m: 40
    n: 40
    k: 256
    schedule: stream-k
    after: [dtype=fp16, alpha=2, strides=padded, k=64, seed=1, workgroups=5]

known_failures:
  - kernel: "builtin:attention"
    name: shifted-logits
    offset: 1e12
    reason: The fused form's exp2 argument keeps a rounding residue, which overflows at huge logits.
  - kernel: "builtin:cublaslt"
    name: empty-sets
    alpha: 0
    reason: It reads A and B when alpha is 0, so their NaNs reach D.
  - kernel: "builtin:cublaslt"
    name: aux-output
    activation: gelu-tanh
    reason: At this unaligned size it rounds A B + beta C to fp16 before it adds the bias.
