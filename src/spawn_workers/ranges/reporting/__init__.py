"""Gathers what the reports need, and writes them."""
