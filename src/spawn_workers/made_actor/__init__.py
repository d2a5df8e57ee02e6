"""The main process of an Actor from `make-actor`: a range worker with receipts, which runs the pool over its range.

`make-actor` copies it into the Actor with all that it imports, so none of that may need more than the standard library.
"""
