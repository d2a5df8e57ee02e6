"""Runs Actors as processes on this machine, and tracks their status, memory, output and logs."""
