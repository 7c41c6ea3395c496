"""The exit rules: plain per-ACK code in integer microseconds, one file for each family."""
