"""The product as its users start it, with real workers."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

COMMAND = str(Path(sys.executable).with_name('spawn-workers'))


@pytest.fixture
def spawn(tmp_path):
    """Starts the command in the test's folder, and ends it with the test."""
    started = []

    def start(*args, env=None):
        pipes = dict.fromkeys(('stdin', 'stdout', 'stderr'), subprocess.PIPE)
        started.append(
            subprocess.Popen([COMMAND, *map(str, args)], cwd=tmp_path, text=True, env=os.environ | (env or {}), **pipes)
        )
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def cli(spawn):
    def run(*args, stdin='', env=None):
        process = spawn(*args, env=env)
        stdout, stderr = process.communicate(stdin, timeout=300)
        assert 'Traceback' not in stderr
        return subprocess.CompletedProcess(args, process.returncode, stdout, stderr)

    return run


@pytest.fixture
def url_file(tmp_path):
    def write(urls):
        (tmp_path / 'urls.txt').write_text('\n'.join(urls))
        return 'urls.txt'

    return write


@pytest.fixture
def record(tmp_path):
    """A record of the latest job."""
    return lambda name: json.loads(max(tmp_path.glob(f'*/spawn-workers/*/{name}.json')).read_text())
