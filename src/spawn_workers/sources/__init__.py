"""Turns datasets, inline lists, files and links into requests."""
