"""Exactly truthful auctions."""
