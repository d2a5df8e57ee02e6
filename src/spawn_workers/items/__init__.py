"""A running job's items: where they lie, how a run gets them, and which of them a row names."""
