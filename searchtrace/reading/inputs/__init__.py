"""From what a user names to Traces: telling captures from logs, choosing flows, joining rotated parts."""
