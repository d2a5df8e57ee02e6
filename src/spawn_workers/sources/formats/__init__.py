"""Reads the file formats of a list."""
