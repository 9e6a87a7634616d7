"""Verdicts on arrays, and the ledger that keeps many. Nothing here runs a kernel."""
