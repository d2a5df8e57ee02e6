"""Judges memory curves: the leak estimate and the advice."""
