"""Execution of runs and sweeps: pipelines, resuming and cost estimates."""
