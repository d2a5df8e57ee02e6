"""Where a store's files are in the job's folder."""

STORE = 'state/job.sqlite'
RESULTS = 'results.jsonl'
REJECTED_ROWS = 'rejected-rows.jsonl'
CHECKPOINT = 'CHECKPOINT'
"""The record from which a job on Apify is resumed."""
