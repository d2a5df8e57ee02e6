"""Puts a frozen job in a new folder as its release would have left it there, and runs the command line on it."""

import csv
import json
import os
import runpy
import shutil
import sqlite3
import subprocess
import sys
import tarfile
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob('*/keys.py'))


class FrozenJob:
    def __init__(self, archive_path, root):
        self.root = root.resolve()
        with tarfile.open(archive_path) as archive:
            members = {each.name: (archive.extractfile(each).read(), each.mtime) for each in archive}
        fixture = json.loads(members.pop('fixture.json')[0])
        self.arguments, self.finished = fixture['arguments'], numbers(fixture['state']['finished'])
        keys = runpy.run_path(archive_path.with_name('keys.py'))['keys'](str(self.root), **fixture['identity'])
        self._keys = keys | {'@ROOT@': str(self.root)}
        for name, (body, modified_at) in members.items():
            self._restore(self.root / self._filled_in(name.encode()).decode(), body, modified_at)
        [self.folder] = self.job_folders()
        self.out = self.root / self.arguments[self.arguments.index('--out') + 1]
        self._calls = self.root / 'calls.log'

    def _filled_in(self, body):
        for placeholder, value in self._keys.items():
            body = body.replace(placeholder.encode(), value.encode())
        return body

    def _restore(self, path, body, modified_at):
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == '.sql':
            has_log = path.name.endswith('.wal.sql')
            path = path.with_name(path.name.removesuffix('.sql').removesuffix('.wal'))
            _write_database(path, self._filled_in(body).decode(), has_log=has_log)
        else:
            path.write_bytes(body if path.suffix == '.gz' else self._filled_in(body))
        os.utime(path, (modified_at, modified_at))

    def job_folders(self):
        return sorted(self.root.glob('storage/spawn-workers/*-*'))

    def command(self, *arguments):
        self._calls.write_text('')
        command = [Path(sys.executable).with_name('spawn-workers'), *map(str, arguments)]
        variables = os.environ | {'SHOP_CALLS': str(self._calls), 'COLUMNS': '200'}
        return subprocess.run(
            command, cwd=self.root, env=variables, capture_output=True, text=True, timeout=120, check=False
        )

    def run(self, *more):
        """Run the job's own command, in which later flags override earlier ones."""
        done = self.command(*self.arguments, *more)
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    def go_on(self):
        """Run the same command, and return the summary of the job, which must be the frozen one."""
        done = self.run()
        assert self.job_folders() == [self.folder], done.stderr
        assert 'code has changed' not in done.stderr
        assert 'Another writer' not in done.stderr
        return json.loads((self.folder / 'SUMMARY.json').read_text())

    def calls(self):
        """The items that the worker was given during the last command."""
        return numbers(self._calls.read_text().split())

    def rows(self, *fields):
        """The result file's rows in order of their items, each as its item's number and these fields."""
        with self.out.open(encoding='utf-8-sig', newline='') as file:
            rows = list(csv.DictReader(file) if self.out.suffix == '.csv' else map(json.loads, file))
        return sorted((number(row.get('input') or row['url']), *(row[name] for name in fields)) for row in rows)


def number(url):
    return int(url.removeprefix('https://shop.test/p/'))


def numbers(urls):
    return sorted(map(number, urls))


def _write_database(path, script, *, has_log):
    """With `has_log`, the rows are left in the write-ahead log, where a killed process leaves them."""
    with TemporaryDirectory() as scratch:
        with closing(sqlite3.connect(source := Path(scratch, 'db'))) as db:
            db.executescript(f'PRAGMA synchronous = OFF; PRAGMA wal_autocheckpoint = 0; {script}')
            if has_log:
                shutil.copy(source, path)
                shutil.copy(f'{source}-wal', f'{path}-wal')
                return
        shutil.copy(source, path)
