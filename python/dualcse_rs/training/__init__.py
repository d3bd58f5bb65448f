"""Training and export. Everything here needs the `train` extra."""
