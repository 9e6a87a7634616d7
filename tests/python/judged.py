"""The outcome alone, for tests that need no more of a verdict."""

import ulpwise


def outcome(reference, inputs, got, **keywords):
    return ulpwise.check_function(reference, inputs, got, **keywords).outcome


def outcomes(reference, inputs, *kernels, **keywords):
    return [ulpwise.check_kernel(k, reference, *inputs, **keywords).outcome for k in kernels]
