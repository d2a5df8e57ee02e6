"""Turns Actor folders and shell commands into Actors that the platform can start."""
