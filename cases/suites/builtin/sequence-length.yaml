# Attention's error against the number of keys.
format: 1
over: seq_kv
kernels: [attention, attention-persistent, attention-decode]
cases:
  - {name: sequence-length, op: sdpa, dtype: [bf16, fp16], heads: 1, seq_q: 32, seq_kv: 2^3..2^14}
