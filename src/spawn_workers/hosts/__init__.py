"""Runs a job from the user's own machine, for `apify run` and the command line."""
