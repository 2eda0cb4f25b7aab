"""Run directories, checkpoints, component ids and migrations."""
