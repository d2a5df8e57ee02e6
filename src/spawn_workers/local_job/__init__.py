"""A job that is started on the user's machine: its list, its worker, its folder, and the choice of executor."""
