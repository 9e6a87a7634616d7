# Attention's error against the softmax scale, with kernels that round a pre-scaled Q or K.
format: 1
over: scale
kernels: [attention, attention-persistent, attention+prescaled-q,
          attention-backward, attention-backward+prescaled-k]
cases:
  - name: softmax-scale
    op: sdpa
    dtype: [bf16, fp16]
    heads: 2
    seq_q: 64
    seq_kv: 256
    head_dim: 128
    # 1/sqrt(D) and ln 2 stand among the powers of two.
    scale: [2^-64..2^-16*256, 2^-12..2^-6*4, 2^-5..2^4, 0.08838834764831843, 0.6931471805599453]
  # Given the forward's results, the gradients stay checkable until most rows have one large weight.
  - name: softmax-scale-backward
    op: sdpa-backward
    dtype: [bf16, fp16]
    heads: 1
    seq_q: 64
    seq_kv: 96
    head_dim: 64
    with: [dq+o+lse, dk+o+lse, dv+o+lse]
    scale: [2^-12..2^0*4]
