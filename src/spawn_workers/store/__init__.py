"""The job store: one SQLite database with a job's items, their attempts and the runs, beside the file of its rows."""
