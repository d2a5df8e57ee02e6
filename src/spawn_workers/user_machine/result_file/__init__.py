"""Writes the file that `--out` names, and remembers which items it covers so that later jobs can add to it."""
