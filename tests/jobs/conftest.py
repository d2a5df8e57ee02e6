"""Whole jobs: the real coordinator on the simulated platform."""

import logging

import pytest

from spawn_workers.ranges.reporting import reporter


@pytest.fixture(autouse=True)
def _log_everything(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger('spawn_workers'), 'propagate', True)
    caplog.set_level(logging.INFO, 'spawn_workers')


@pytest.fixture(autouse=True)
def _no_page(monkeypatch):
    """The page has tests of its own, and would take most of the time."""
    monkeypatch.setattr(reporter, '_page', lambda *_: b'')
