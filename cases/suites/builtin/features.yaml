# Each feature of each operation, in each type and at each extreme of magnitude, length and raggedness.
format: 1
cases:
