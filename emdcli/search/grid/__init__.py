"""Searches over a finite set of designs."""
