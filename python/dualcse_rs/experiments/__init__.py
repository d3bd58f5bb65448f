"""Tables of models that are trained and tested alike. docs/results.md has ours."""
