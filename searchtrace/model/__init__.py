"""What every layer shares: observations, the Trace, the Ack, columns, warnings, errors and limits."""

from searchtrace.native import prefer_compiled

prefer_compiled(__name__, __path__)
