"""Logs of past auctions: reading, replay, structural models and reserve policies."""
