"""Searches over the parameters of a simulated game. They do not import torch."""
