"""The Numba kernels of the Bayes-Nash solver."""
