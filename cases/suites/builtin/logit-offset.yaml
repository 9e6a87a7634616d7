# Attention under a common offset of all logits, which the exact result does not feel.
format: 1
over: offset
kernels: [attention, attention-persistent]
cases:
  # A constant V keeps the budget tight where the scores themselves have lost all their digits.
  # Overflow comes and goes with the rounding of each maximum, so the steps are close.
  - name: logit-offset
    op: sdpa
    dtype: [bf16, fp16]
    inputs: v:1
    scale: 4
    heads: 1
    seq_q: 32
    seq_kv: 64
    offset: [1..1e7*10, 2e7..1.5e10*1.25]
