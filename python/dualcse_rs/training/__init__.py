"""Training and export, which need the `train` extra, and distilling, which does not."""
