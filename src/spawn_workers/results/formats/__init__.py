"""Reads and writes rows as JSON Lines, JSON, CSV and xlsx."""
