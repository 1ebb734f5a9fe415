"""The supervised task: mixtures simulated from single speakers, whose clean targets are known."""
