"""Structural models of the logs that cannot be replayed: ascending and first-price auctions."""
