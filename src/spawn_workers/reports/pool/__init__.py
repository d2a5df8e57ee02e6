"""The reports of a job that runs on the pool. Each is a query of the job's store."""
