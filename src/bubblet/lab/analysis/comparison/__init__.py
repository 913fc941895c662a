"""Compares runs. Iterations of one run depend on each other, so every figure here counts a run once."""
