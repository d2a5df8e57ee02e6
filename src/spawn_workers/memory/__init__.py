"""Finds leaks in memory curves, and recommends a memory size."""
