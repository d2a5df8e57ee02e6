"""The runner: a worker that calls a Python function, or a command, once for each item, and reports each result.

It runs in the user's own Python, so it needs only the standard library of Python 3.9 or later, and imports nothing
from the rest of spawn-workers. It is the worker process of the pool, in a made Actor too.
"""
