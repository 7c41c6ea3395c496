"""Statistics over result rows: summaries, comparisons, and the ranking of a sweep's settings."""
