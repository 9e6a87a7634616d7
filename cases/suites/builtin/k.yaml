# A GEMM's error against K, with an fp32 output so that the accumulation shows.
format: 1
over: k
kernels: [gemm]
cases:
  - {name: k, op: gemm, dtype: [bf16, fp32], types: "d:fp32", inputs: [normal, positive], m: 32, n: 32, k: 2^4..2^16}
