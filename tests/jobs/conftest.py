"""Whole jobs: the real coordinator on the simulated platform."""

import logging

import pytest


@pytest.fixture(autouse=True)
def _log_everything(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger('spawn_workers'), 'propagate', True)
    caplog.set_level(logging.INFO, 'spawn_workers')
