"""Estimates how many runs there may be, and how large. These parts read the load, and never change an item."""
