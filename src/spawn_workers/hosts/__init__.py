"""Runs a job from the user's own machine, for the command line, the Python API and `apify run`."""
