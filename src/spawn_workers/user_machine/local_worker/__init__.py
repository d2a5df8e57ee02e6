"""Finds and checks a worker that runs on this machine: a function, a command or an Actor's folder."""
