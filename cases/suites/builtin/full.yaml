# For a GPU, before a release: standard, with every softmax width and production sizes.
format: 1
include: [standard]
cases:
