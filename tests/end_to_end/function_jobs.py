"""Writes a job whose function notes its calls, and reads what that function saw."""

import json
import signal
import subprocess
import sys
import textwrap
from typing import NamedTuple

from support.results import rows_in

HEAD = """import asyncio, json, os, sys, threading, time
def note(item):
    with open('calls.jsonl', 'a') as file:
        file.write(json.dumps([item, time.monotonic(), os.getpid()]) + '\\n')
def is_first_call(item):
    with open('calls.jsonl') as file:
        return file.read().count(f'[{json.dumps(item)},') == 1
def wait_for(name):
    while not os.path.exists(name):
        time.sleep(0.02)
"""


class Call(NamedTuple):
    item: str
    at: float
    pid: int


def list_flags(folder, items):
    (folder / 'list.txt').write_text('\n'.join(items := [str(each) for each in items]))
    return *['--plain-items'] * ('://' not in items[0]), '--urls', 'list.txt', '--out', 'out.jsonl'


def function_job(folder, code, items):
    """Write `w.py` and the list, and return the arguments of their job."""
    (folder / 'w.py').write_text(HEAD + textwrap.dedent(code))
    return 'run', '--worker', 'w.py:f', *list_flags(folder, items)


def calls(folder):
    """The calls that have been noted so far, the earliest first."""
    path = folder / 'calls.jsonl'
    lines = path.read_text().split('\n')[:-1] if path.exists() else []
    return sorted((Call(*json.loads(line)) for line in lines), key=lambda call: call.at)


def called(folder):
    return [call.item for call in calls(folder)]


def delivered(folder):
    """The item of each row in the result file, sorted."""
    return sorted(row['input'] for row in rows_in(folder / 'out.jsonl'))


def rows_so_far(folder):
    return sum(path.read_bytes().count(b'\n') for path in folder.glob('storage/*/*/results.jsonl'))


def reasons(record):
    return {each['url']: each['reason'] for each in record('FAILURES')['itemsWithoutRows']}


def stop(process, how=signal.SIGINT):
    process.send_signal(how)
    assert 'Traceback' not in process.communicate(timeout=120)[1]
    assert process.returncode


def run_patched(folder, patch, *args):
    """Run the command in a Python that has first run `patch`."""
    script = f'{textwrap.dedent(patch)}\nfrom spawn_workers.cli import main\nmain()'
    command = [sys.executable, '-c', script, *map(str, args)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120, check=False)
