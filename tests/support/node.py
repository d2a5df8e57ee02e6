"""Installs the Node packages that tests need."""

import fcntl
import os
import shutil
import subprocess
from pathlib import Path

import pytest


def npm_install(folder: Path) -> Path:
    """Return the folder with its packages installed. Without Node the test is skipped, except in CI."""
    npm = shutil.which('npm')
    if not (npm and shutil.which('node')):
        (pytest.fail if os.environ.get('CI') else pytest.skip)('This test needs Node.js and npm.')

    # npm writes this file last, so an interrupted install does not count.
    installed = folder / 'node_modules/.package-lock.json'
    with (folder / 'package.json').open() as manifest:
        fcntl.flock(manifest, fcntl.LOCK_EX)  # Tests in other processes may want the same packages.
        if not installed.exists() or installed.stat().st_mtime < (folder / 'package.json').stat().st_mtime:
            command = [npm, 'install', '--no-package-lock', '--no-audit', '--no-fund', '--ignore-scripts']
            result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
            if result.returncode:
                pytest.fail(f'npm install failed in {folder}:\n{result.stderr}')
            installed.touch()
    return folder
