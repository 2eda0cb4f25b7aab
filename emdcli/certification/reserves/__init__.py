"""Certification of a reserve policy on the held-out auctions of a bid log."""
