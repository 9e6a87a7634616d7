# For every change: types, scale edges, masks, shapes and schedules, over all input families.
format: 1
include: [smoke, regressions, features]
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
cases:
