"""Prepares a job, runs it and collects its results, in the same way however it was started."""
