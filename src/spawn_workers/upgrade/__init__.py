"""Brings the stored job of an earlier release into a store, once. No other package knows the old formats."""
