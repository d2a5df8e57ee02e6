"""A job that is started on this machine, and whose worker is an Actor, a task or a `--command`."""
