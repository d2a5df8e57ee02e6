"""The Actor on Apify: a job's run, and the run that cleans up after one that was killed."""
