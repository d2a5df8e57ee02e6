"""Calls the user's function in threads or tasks, and turns its results into rows."""
