"""One module per kind of run, named by its pipeline id. Each exports its class as `PIPELINE_CLASS`."""
