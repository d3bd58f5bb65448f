"""Users' files and the benchmark formats, as records."""
