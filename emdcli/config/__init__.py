"""Config composition, overrides, sweep expansion and the catalog of components."""
