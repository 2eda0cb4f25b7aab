"""Where designs are tried: simulated games and auction settings."""
