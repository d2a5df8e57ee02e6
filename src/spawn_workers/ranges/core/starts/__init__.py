"""Turns waiting items into ranges, and begins their attempts."""
