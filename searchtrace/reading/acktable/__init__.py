"""Any table with a row for each ACK: a user's own log, a DataFrame, or the output of `acks`."""
