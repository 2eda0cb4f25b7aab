"""Bayes-Nash equilibria of sealed-bid auctions with independent private values."""
