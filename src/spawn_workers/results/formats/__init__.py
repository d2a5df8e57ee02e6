"""Reads and writes rows as JSON Lines, JSON, CSV, xlsx and Parquet."""
