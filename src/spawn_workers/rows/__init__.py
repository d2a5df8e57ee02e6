"""Reads what a row says: which item it names, its links and its fields."""
