"""Finds Chromium, and keeps it off the network."""

import os
import shutil

import pytest

QUIET = [
    '--disable-background-networking',
    '--disable-component-update',
    '--disable-sync',
    '--no-first-run',
    '--disable-quic',
]


def chromium_path():
    """Without Chromium the test is skipped, except in CI."""
    return shutil.which('chromium') or (pytest.fail if os.environ.get('CI') else pytest.skip)('chromium is not on PATH')
