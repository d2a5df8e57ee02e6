"""Tells a stopped job from a new one, and keeps what `resume` and `redo` need."""
