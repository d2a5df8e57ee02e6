"""Runs a job that is started on the user's own machine, by the command line, the Python API or `apify run`."""
