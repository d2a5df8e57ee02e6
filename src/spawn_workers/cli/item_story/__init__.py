"""Tells what became of one item, from what its job's folder holds."""
