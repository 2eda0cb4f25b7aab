"""Solution concepts: each maps an empirical game to its equilibrium objective."""
