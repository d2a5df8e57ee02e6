"""A job's result: its rows, the result file, and what earlier jobs have put there."""
