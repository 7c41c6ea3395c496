"""Replaying rules on a Trace, and judging where they exit."""
