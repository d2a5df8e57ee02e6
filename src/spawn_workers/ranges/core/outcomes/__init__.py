"""The rules for what becomes of the items of a run."""
