"""The Actor, which `python -m src` runs."""
