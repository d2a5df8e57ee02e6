"""Writes the folder of an Actor around a function."""
