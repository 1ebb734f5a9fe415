"""Corpora: the REAL-PS4 layout, and mixtures simulated from single speakers."""
