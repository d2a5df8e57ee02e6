"""The pool: worker processes that stay alive, and are fed a function's or an `--each` command's items through pipes."""
