"""What every layer shares: observations, the Trace, the Ack, columns, warnings, errors and limits."""
