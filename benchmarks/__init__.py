"""Speed and quality targets. `make bench` runs them all."""
