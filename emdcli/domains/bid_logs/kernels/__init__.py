"""Compiled loops over the bids of a log."""
