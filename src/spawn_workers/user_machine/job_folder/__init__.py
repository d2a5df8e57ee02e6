"""The folder in which a job keeps its checkpoint, its records and its rows."""
