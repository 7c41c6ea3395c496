"""Figures. Each draws on the caller's axes or on new ones, returns them, and changes no global style."""
