"""Shows a running job to its user."""
