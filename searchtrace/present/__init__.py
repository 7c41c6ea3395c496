"""Showing results: tables, the terminal view, figures and the HTML report."""
