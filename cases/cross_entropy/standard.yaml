- name: widths
  op: &losses [cross-entropy, cross-entropy-backward]
  pick: 12
  dtype: [fp32, fp16, bf16]
  rows: [1, 3, 17]
  cols: [2, 3, 31, 32, 33, 63, 65, 255, 257, 1000, 1025, 4096]
  loss_reduction: [none, none, mean, sum]

# The first row's label is the last class.
- &vocabularies {name: vocabularies, op: cross-entropy-backward, dtype: [fp32, bf16], rows: 2, cols: 70143,
                 loss_reduction: none}
- {<<: *vocabularies, op: cross-entropy, types: "loss:fp32"}

# A loss of 16 bits hides most errors, and a mean of many hides the rest.
- name: precision-probes
  op: cross-entropy
  dtype: [fp32, fp16, bf16]
  types: loss:fp32
  with: lse
  rows: 20
  cols: 300
  loss_reduction: none
  each: &loss-probes
    - {inputs: [normal, confident, long-tail, stairs-up, gaps]}
    - {label_smoothing: 0.2, magnitude: 4}
    - {softcap: 5, magnitude: 4, label_smoothing: 0.1}
- {name: precision-probes, op: cross-entropy-backward, dtype: [fp32, fp16, bf16], rows: 20, cols: 300,
   loss_reduction: none, each: *loss-probes}

- {name: shifted-logits, op: *losses, dtype: [fp32, bf16], loss_reduction: none, offset: [-1000, -100, 100]}
- {name: saturated-tanh, op: cross-entropy, dtype: [fp32, bf16], loss_reduction: none, softcap: 30, magnitude: 512}
# For 16 bits the tanh may be the hardware's, which leaves nothing of so small a slope.
- {name: saturated-tanh, op: cross-entropy-backward, dtype: fp32, loss_reduction: none, softcap: 30, magnitude: 512}

- name: empty-sets
  op: *losses
  dtype: [fp32, bf16]
  each: [{ignored: all, loss_reduction: [sum, none]}, {ignored: some, rows: 700, cols: 5, label_smoothing: [0, 0.1]}]

- {name: layouts, op: *losses, dtype: fp16, shape: 2x3x50, loss_reduction: none,
   each: [{strides: [padded, misaligned, transposed, "x:past-2^32"]}, {types: "labels:int32"}]}

# Kernels skip the scaling when dloss is 1.
- {name: unit-gradient, op: cross-entropy-backward, dtype: [fp32, fp16, bf16], inputs: "dloss:1", ignored: some}

- {name: call-sequences, op: *losses, dtype: fp32, after: [dtype=fp16, ignored=some, cols=100, rows=3]}

- name: pairs
  op: *losses
  pick: pairs
  dtype: [fp32, bf16]
  rows: 9
  cols: [33, 1030]
  loss_reduction: [none, mean, sum]
  ignored: [none, some]
  label_smoothing: [0, 0.1]
  softcap: [none, 30]
  offset: [0, -100]
  strides: [packed, misaligned]
