"""Turns Actor folders and shell commands into Actors that the emulator can start."""
