"""Sound bounds on a network's output."""
