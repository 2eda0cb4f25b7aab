"""Auction networks, truthful baselines, fairness and the mechanism file."""
