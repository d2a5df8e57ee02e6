"""Decides which items may begin: by rates, robots.txt and circuit breakers."""
