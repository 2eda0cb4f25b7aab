"""Distributions of bidders' values."""
