"""The formats in which a job is stored, so that it can go on in another process."""

KEY = 'CHECKPOINT'
