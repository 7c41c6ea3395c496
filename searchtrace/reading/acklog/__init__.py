"""Per-ACK kernel logs, in the layout of the SEARCH authors' test framework: reading and writing."""
