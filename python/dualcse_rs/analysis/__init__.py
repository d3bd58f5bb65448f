"""Search, tags, counts, themes and the report, over any source."""
