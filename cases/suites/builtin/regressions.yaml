# Bugs that public kernels shipped with, each at its smallest known trigger.
format: 1
cases:
  # rocKE on gfx950 rounded Q * scale * log2(e) back to 16 bits.
  - {name: prescaled-q, op: sdpa, dtype: [bf16, fp16], scale: 0.5, head_dim: 128, seq_q: 64, seq_kv: 256}

  # A row that is fully masked in its first tile takes its maximum from the sentinel.
  - name: inexact-sentinel
    op: sdpa
    dtype: [bf16, fp16]
    scale: [1/8, 0.5]
    heads: 1
    seq_q: 160
    causal: top-left
    window_left: 16

  # fma(192, c, -max) leaves a residue of 128 at scale 2^24, so exp2 overflows. The answer is 1.
  - name: fma-residue
    op: sdpa
    kernels: ["builtin:attention-persistent", "builtin:attention-decode"]
    inputs: q:1+k:1.5+v:1
    head_dim: 128
    seq_q: 64
    scale: 2^24
    causal: top-left
    expect: runs
  - {name: fma-residue, op: sdpa, kernels: "builtin:attention", inputs: "q:1+k:1.5+v:1", head_dim: 128,
     seq_q: 64, scale: 2^24, causal: top-left, expect: declined}
  - {name: fma-residue, op: sdpa, kernels: "builtin:attention", inputs: "q:1+k:1.5+v:1", head_dim: 128,
     seq_q: 64, scale: 2^24, causal: top-left, ignore_limits: true}

  # The same residue, from huge logits at a scale that the fused form accepts.
  - {name: huge-logits, op: sdpa, dtype: [bf16, fp16], heads: 1, seq_q: 64, inputs: "v:1", magnitude: 8192, scale: 16}

  - name: scale-guard
    op: sdpa
    kernels: "builtin:attention"
    seq_q: 32
    scale: [nan, inf, -inf, 0, -0.5, 0x1.fffffep-65, 0x1.000002p4]
    expect: declined
  - {name: scale-guard, op: sdpa, kernels: "builtin:attention", seq_q: 32, scale: [2^-64, 16], expect: runs}

  # A finite sentinel times a tiny scale comes back among the real scores.
  - {name: masked-keys-at-tiny-scales, op: sdpa, scale: [2^-64, 2^-40], seq_q: 32, causal: top-left, inputs: position}

  - {name: empty-row, op: sdpa, seq_q: 48, seq_kv: 20, causal: bottom-right, with: lse}

  - {name: bottom-right, op: sdpa, seq_q: 24, seq_kv: 88, causal: bottom-right}

  # TensileLite's persistent and Stream-K kernels neither wrote E nor read it back.
  - name: aux-output
    op: gemm
    dtype: fp16
    inputs: sin-cos
    m: 129
    n: 97
    k: 1030
    beta: 1
    workgroups: 7
    schedule: [persistent, stream-k]
    each:
      - {with: bias+e, activation: [relu, gelu-tanh]}
      - {activation: dgelu-tanh}

  # MIOpen's cache key left out the type.
  - name: softmax-type-cache
    op: softmax
    rows: 1
    cols: 5
    each:
      - {dtype: fp32, after: dtype=fp16}
      - {dtype: fp16, after: dtype=fp32}

  # A 32-bit offset that wraps lands outside every buffer.
  - {name: wild-access, op: softmax, dtype: fp16, rows: 3, cols: 100, strides: past-2^32}

  # A tile's padding was set to -inf before the scale multiplied it.
  - {name: scaled-padding, op: sdpa, heads: 1, seq_q: 5, seq_kv: 37, scale: [0, -0.3]}

  # The running maximum started at -1e30.
  - {name: lowest-scores, op: sdpa, heads: 1, seq_q: 5, seq_kv: [1, 40], offset: -1e33, inputs: "v:1"}

  # tanh was a ratio of exponentials, in a softcap and in a GELU.
  - {name: saturated-tanh, op: sdpa, dtype: [bf16, fp16], heads: 1, seq_q: 5, seq_kv: 40, softcap: 50,
     offset: [5000, -5000]}
  - {name: saturated-tanh, op: gemm, dtype: [bf16, fp16, fp32], m: 9, n: 20, k: 24, magnitude: 8,
     activation: gelu-tanh}

  # The bias's column index had 16 bits.
  - {name: long-biased-row, op: sdpa, heads: 1, head_dim: 16, seq_q: 1, seq_kv: 66500, with: bias}

  # The sum became fp16 before a small factor brought it back into range.
  - name: sum-past-fp16
    op: gemm
    m: 9
    n: 20
    k: 64
    each:
      - {dtype: fp16, magnitude: 256, alpha: 2^-10}
      - {dtype: e4m3, types: "d:fp16", magnitude: 128, with: a_scale+b_scale, inputs: "a_scale:2^-5+b_scale:2^-6"}

  # The last, partial block of K was never scaled.
  - {name: partial-scale-block, op: gemm, dtype: e4m3, m: 16, n: 16, k: 192, with: a_scale+b_scale,
     scaling: block, scale_block: 128, inputs: scales}

  # Split-K counted the blocks of K from the start of each split (CUTLASS 3615).
  - {name: split-local-scale, op: gemm, dtype: e4m3, m: 16, n: 16, k: 512, with: a_scale+b_scale,
     scaling: block, scale_block: 128, inputs: "scales+a:1+b:1", schedule: split-k, splits: 2}

  # Later rows of a tile were given the scale of its first wave (CUTLASS 3596).
  - {name: wave-local-scale, op: gemm, dtype: e4m3, m: 256, n: 16, k: 256, with: a_scale+b_scale,
     scaling: block, scale_block: 128, inputs: "scales+a:1+b:1"}

  # An e8m0 scale was tested for NaN by its value, and not by its code: 128 became NaN, and NaN infinity.
  - name: e8m0-codes
    op: gemm
    dtype: [e4m3, e2m1]
    m: 36
    n: 24
    with: a_scale+b_scale
    scaling: block
    types: a_scale:e8m0+b_scale:e8m0
    each:
      - {k: 864, inputs: wide-scales}
      # Products of one sign tell NaN from infinity.
      - {k: 96, inputs: "nan-scales+a:1+b:1.5"}

known_failures:
  - kernel: "builtin:attention"
    name: lowest-scores
    reason: The fused form masks with -2^99, which is above these scores.
  - kernel: "builtin:attention"
    name: fma-residue
    scale: 2^24
    reason: Outside its range the fused form overflows, which is why it declines.
  - kernel: "builtin:attention"
    name: huge-logits
    reason: Narrowing the scale's range did not remove the residue. The persistent form has none.
