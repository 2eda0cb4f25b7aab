"""Numba kernels of the auction networks."""
