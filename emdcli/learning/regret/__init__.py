"""Training of approximately strategyproof networks."""
