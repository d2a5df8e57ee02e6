"""Keeps the workers within their memory, and finds their leaks."""
