"""The revenue of a multi-item mechanism when its bidders play a Bayes-Nash equilibrium."""
