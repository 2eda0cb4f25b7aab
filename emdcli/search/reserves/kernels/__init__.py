"""Compiled loops of the reserve search."""
