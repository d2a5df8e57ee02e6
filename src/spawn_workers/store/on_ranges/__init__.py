"""The parts of the store that are made for ranges: sets of ids, runs, and the log of changes."""
