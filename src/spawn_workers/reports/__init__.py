"""What a job tells its user: the summary, the failures, memory reports and the HTML page."""
