"""The main process of an Actor from `make-actor`. Runs the pool over a job's range, or over its own start URLs.

`make-actor` copies this package into the Actor with all that it imports, so none of that may need more than the
standard library. Only an encrypted input needs `cryptography`.
"""
