"""Formats counts, paths and the names of settings for messages."""
