"""The product as its users start it, with real workers."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.results import job_order
from support.warm import warm_up

COMMAND = str(Path(sys.executable).with_name('spawn-workers'))
WORKERS = Path(__file__).parent / 'workers'


@pytest.fixture
def spawn(tmp_path):
    """Starts the command in the test's folder, and ends it with the test."""
    started = []

    def start(*args, env=None, program=(COMMAND,), **options):
        options = dict.fromkeys(('stdin', 'stdout', 'stderr'), subprocess.PIPE) | options
        command = [*program, *map(str, args)]
        started.append(subprocess.Popen(command, cwd=tmp_path, text=True, env=os.environ | (env or {}), **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture(scope='session')
def warm_process():
    with warm_up() as process:
        yield process


@pytest.fixture
def constants():
    """What `cli` sets in the product, by dotted name, to shorten its waits. A test may add to it or clear it."""
    return {'spawn_workers.ranges.core.outcomes.failures.BACKOFF_SECS': 0.1}


@pytest.fixture
def cli(spawn, warm_process, constants):
    """Runs the command to its end in a fork of a warm process. What Python reads as it starts needs `spawn`."""

    def run(*args, stdin='', env=None):
        process = spawn(*args, env=env, program=warm_process.command(constants))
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

    def read(name):
        paths = tmp_path.glob(f'*/spawn-workers/*/{name}.json')
        return json.loads(max(paths, key=lambda path: job_order(path.parent)).read_text())

    return read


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
def shell(tmp_path, warm_process):
    """Runs a command line as a user who has pasted it. Where PATH has the command, a warm fork takes its place."""

    def run(line, cwd=tmp_path):
        assert 'spawn-workers' in ' '.join(shlex.split(line))
        env = dict(os.environ)
        if shutil.which('spawn-workers') == COMMAND:
            env['PATH'] = f'{warm_process.folder}{os.pathsep}{env["PATH"]}'
        done = subprocess.run(
            line, shell=True, cwd=cwd, env=env, capture_output=True, text=True, timeout=300, check=False
        )
        assert 'Traceback' not in done.stderr
        return done

    return run
