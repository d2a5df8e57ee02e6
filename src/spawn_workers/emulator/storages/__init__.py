"""Keeps datasets, key-value stores and request queues in SQLite, and handles their API routes."""
