"""Observations to a Trace: the window, and where slow start ended. Knows no file format."""
