"""Starts runs, follows them, and works out how they ended."""
