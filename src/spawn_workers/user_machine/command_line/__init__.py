"""The commands of `spawn-workers`, and what they print."""
