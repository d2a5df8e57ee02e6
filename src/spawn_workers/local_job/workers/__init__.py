"""Finds and checks a worker that runs on this machine."""
