"""Everything that is checked and prepared before the first worker starts."""
