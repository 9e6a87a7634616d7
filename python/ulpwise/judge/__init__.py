"""Judges a generated kernel against a benchmark's problem. See docs/generated-kernels.md."""
