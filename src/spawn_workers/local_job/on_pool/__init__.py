"""A job on this machine whose worker is a function or an `--each` command."""
