"""Matches the rows of runs to their items, and copies them to the output."""
