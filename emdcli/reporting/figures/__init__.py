"""Report figures."""
