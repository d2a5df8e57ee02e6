"""The runner: a worker that calls a Python function, or a command, once for each item, and reports each result.

The runner is the pool's worker process, in a made Actor too. Since it runs in the user's own Python, it needs only the
standard library of Python 3.9 or later, and imports nothing from the rest of spawn-workers.
"""
