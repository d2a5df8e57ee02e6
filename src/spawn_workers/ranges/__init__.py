"""Runs an Actor, a task or a `--command` on ranges of the list, through the Apify API."""
