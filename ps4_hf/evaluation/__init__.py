"""Scores by the REAL-T protocol: `run.evaluate` for a dataset, and `metrics` for arrays."""
