"""Observations to a Trace: the window, and where slow start ended. Knows no file format."""

from searchtrace.native import prefer_compiled

prefer_compiled(__name__, __path__)
