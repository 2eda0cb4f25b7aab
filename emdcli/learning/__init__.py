"""Searches over multi-item auctions."""
