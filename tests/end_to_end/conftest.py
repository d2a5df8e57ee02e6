"""The product as its users start it, with real workers."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

COMMAND = str(Path(sys.executable).with_name('spawn-workers'))
WORKERS = Path(__file__).parent / 'workers'


@pytest.fixture
def spawn(tmp_path):
    """Starts the command in the test's folder, and ends it with the test."""
    started = []

    def start(*args, env=None, **options):
        options = dict.fromkeys(('stdin', 'stdout', 'stderr'), subprocess.PIPE) | options
        command = [COMMAND, *map(str, args)]
        started.append(subprocess.Popen(command, cwd=tmp_path, text=True, env=os.environ | (env or {}), **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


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
    def write(urls, name='urls.txt'):
        (tmp_path / name).write_text('\n'.join(urls))
        return name

    return write


@pytest.fixture
def record(tmp_path):
    """A record of the latest job."""
    return lambda name: json.loads(max(tmp_path.glob(f'*/spawn-workers/*/{name}.json')).read_text())


@pytest.fixture
def script(tmp_path, monkeypatch):
    """The flags for `workers/scrape.py`, which is copied to the test's folder. `python` is the tests' own."""
    shutil.copy(WORKERS / 'scrape.py', tmp_path)
    monkeypatch.setenv('PATH', f'{Path(sys.executable).parent}{os.pathsep}{os.environ["PATH"]}')
    return '--command', 'python scrape.py'


@pytest.fixture
def quick_actor(tmp_path):
    return shutil.copytree(WORKERS / 'quick', tmp_path / 'worker')


@pytest.fixture
def shell(tmp_path):
    """Runs a command line as a user who has pasted it."""

    def run(line, cwd=tmp_path):
        assert 'spawn-workers' in ' '.join(shlex.split(line))
        done = subprocess.run(line, shell=True, cwd=cwd, capture_output=True, text=True, timeout=300, check=False)
        assert 'Traceback' not in done.stderr
        return done

    return run
