# Fifty shapes, each on every algorithm: ulpwise run THIS --kernel cublaslt, or hipblaslt.
format: 1
cases:
  - &plain
    name: plain
    op: gemm
    variant: all
    dtype: [bf16, fp16]
    each:
      - {m: 1, n: 256, k: 4096, trans_b: true}
      - {m: 16, n: 128, k: 8192, trans_b: true}
      - {m: 64, n: 64, k: 64}
      - {m: 128, n: 256, k: 1024}
      - {m: 136, n: 72, k: 1032, trans_a: true}
      - {m: 129, n: 97, k: 1030}
      - {m: 31, n: 1, k: 2049}
      - {m: 320, n: 264, k: 8, trans_a: true, trans_b: true}
      - {m: 40, n: 56, k: 520, batch: 3}
      - {m: 8, n: 8, k: 32768, inputs: positive}
  - name: plain-fp32
    op: gemm
    variant: all
    dtype: fp32
    each:
      - {m: 1, n: 200, k: 4000}
      - {m: 65, n: 33, k: 1025, trans_b: true}
      - {m: 128, n: 128, k: 512, beta: 0.5}
      - {m: 24, n: 16, k: 16384, inputs: cancelling}
      - {m: 132, n: 68, k: 1028, math: tf32}
      - {m: 32, n: 48, k: 8192, math: tf32, trans_b: true}
  - <<: *plain
    name: epilogues
    each:
      - {m: 96, n: 80, k: 2048, alpha: -1.5, beta: 0.5}
      - {m: 48, n: 112, k: 4104, with: bias}
      - {m: 33, n: 47, k: 999, with: bias, activation: relu}
      - {m: 72, n: 144, k: 256, with: bias, activation: gelu-tanh}
      - {m: 56, n: 88, k: 1536, with: bias+e, activation: gelu-tanh, beta: 1}
      - {m: 104, n: 64, k: 768, activation: relu, beta: -1}
  - name: fp8
    op: gemm
    variant: all
    dtype: e4m3
    trans_b: true
    with: a_scale+b_scale
    each:
      - {m: 16, n: 128, k: 4096}
      - {m: 128, n: 128, k: 512, types: "d:fp32"}
      - {m: 100, n: 48, k: 1040, types: "a:e5m2+d:fp16"}
      - {m: 64, n: 96, k: 2048, with: a_scale+b_scale+bias}
      - {m: 80, n: 160, k: 384, scaling: vector}
      - {m: 48, n: 64, k: 256, beta: 0.5}
      - {m: 32, n: 32, k: 1024, inputs: positive}
  - name: int8
    op: gemm
    variant: all
    dtype: int8
    trans_b: true
    each:
      - {m: 20, n: 144, k: 4096}
      - {m: 132, n: 48, k: 400}
      - {m: 256, n: 256, k: 128}
      - {m: 68, n: 16, k: 8192}
      - {m: 64, n: 64, k: 1024, types: "d:int8", alpha: 0.0003}
