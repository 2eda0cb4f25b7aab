"""The `emd` command: argument parsing, completion, printing and exit statuses."""
