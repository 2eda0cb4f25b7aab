"""Auction networks."""
