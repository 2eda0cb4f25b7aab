"""The linear program of automated mechanism design."""
