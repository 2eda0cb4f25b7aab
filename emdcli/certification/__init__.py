"""Certifiers: measurements of a design or mechanism on held-out data."""
