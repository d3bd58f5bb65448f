"""Tables of models that are trained and tested alike. See docs/results.md."""
