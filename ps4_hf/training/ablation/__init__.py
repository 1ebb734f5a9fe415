"""Studies of what each loss or setting contributes: many runs of one config, scored side by side."""
