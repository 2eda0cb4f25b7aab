"""Training of exactly truthful auctions."""
