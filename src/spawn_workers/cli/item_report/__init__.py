"""Reports on one item, from what its job's folder holds."""
