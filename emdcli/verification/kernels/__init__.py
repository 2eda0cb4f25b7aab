"""Compiled branch-and-bound kernels."""
