"""The service around the pipeline: settings, command line, store, jobs and web."""
