# Error against the size of the inputs, from subnormal results to overflow.
format: 1
over: magnitude
kernels: [gemm]
cases:
  - {name: magnitude, op: gemm, dtype: fp16, m: 32, n: 32, k: 256, magnitude: 2^-24..2^12*4}
  - {name: magnitude, op: gemm, dtype: [bf16, fp32], m: 32, n: 32, k: 256, magnitude: 2^-132..2^68*16}
  - {name: magnitude, op: softmax, dtype: fp16, magnitude: 2^-24..2^14*4}
  - {name: magnitude, op: softmax, dtype: [bf16, fp32], magnitude: 2^-132..2^124*256}
  - {name: magnitude, op: sdpa, dtype: fp16, seq_q: 32, seq_kv: 128, magnitude: 2^-24..2^14*4}
  - {name: magnitude, op: sdpa, dtype: bf16, seq_q: 32, seq_kv: 128, magnitude: 2^-132..2^68*16}
