"""Decisions, with no I/O and no clock: events go in, commands come out."""
