"""Judges a generated kernel against a benchmark's problem. See docs/guides/generated-kernels.md."""
