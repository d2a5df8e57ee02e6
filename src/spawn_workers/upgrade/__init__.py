"""Brings the stored job of an earlier release into a store, once. Nothing else depends on it."""

from .pool_job import import_job

__all__ = ['import_job']
