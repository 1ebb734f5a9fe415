"""The network, its configuration and the released checkpoints."""
