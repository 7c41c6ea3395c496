"""Showing results: tables, the terminal view, figures and the HTML report."""

from searchtrace.native import prefer_compiled

prefer_compiled(__name__, __path__)
