"""Finite games estimated by simulation, their equilibria, and the evaluation of a design."""
