format: 1
kernels: [softmax-tile, softmax+dropped-tail]
cases:
  - {name: rows, op: softmax, dtype: [fp32, bf16], rows: 2, cols: 5}
  - name: forms
    op: softmax
    rows: 2
    cols: 64
    contract: flush-subnormals
    atol: 0.25
    each:
      - {log: true}
      - {strides: padded, after: dtype=fp32}
  - {name: picked, op: softmax, rows: 1..3, cols: 2^6..2^7, pick: 1}
  - {name: range, op: softmax, kernels: softmax-tile, rows: 1, cols: 257, expect: declined}
tolerances:
  fp32: {rtol: 1e-3}
known_failures:
  - {kernel: softmax+dropped-tail, name: rows, dtype: bf16, reason: The tail is not summed.}
