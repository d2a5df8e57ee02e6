"""Freezes local jobs: `RELEASE/.venv/bin/python freeze.py FOLDER [NAME...]`. See ../README.md."""

import gzip
import io
import json
import os
import re
import runpy
import shlex
import shutil
import signal
import sqlite3
import subprocess
import sys
import tarfile
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir, mkdtemp

import spawn_workers

HERE = Path(__file__).resolve().parent
PROGRAM = Path(sys.executable).with_name('spawn-workers')
PACKAGE = Path(spawn_workers.__file__).parent
TRIES = 6


@dataclass
class Case:
    """A job to freeze."""

    worker: tuple[str, str]
    items: int
    flags: str = ''
    stop: tuple[str, int] | None = None
    """The moment and the rows for `stop_at.py`. Without it, the job runs to its end."""
    holds: Callable = lambda state: True
    """What must be true of its `describe`. The job is run again until it is."""
    kinds: dict[int, str] = field(default_factory=dict)
    out: str = 'rows.jsonl'
    before: str = ''
    """A command to run first."""
    fixed_settings: dict = field(default_factory=dict)

    def arguments(self):
        kind, name = self.worker
        worker = {'function': ['--worker', name], 'actor': ['--worker', f'./{name}']}.get(kind, [f'--{kind}', name])
        return ['run', *worker, '--urls', 'list.csv', '--out', self.out, *self.flags.split()]


def has_waiting_receipts(state):
    return state['liveRuns'] and len(state['undelivered']) >= 3


PRODUCT, PAGE = ('function', 'shop.py:product'), ('function', 'shop.py:page')
CASES = {
    'function_killed': Case(
        PRODUCT,
        150,
        '--batch-size 7 --concurrency 2',
        ('between', 300),
        lambda state: has_waiting_receipts(state) and state['journalPages'] and len(state['raised']) >= 3,
        dict.fromkeys((3, 80, 149), 'broken') | {5: 'gone', 8: 'flaky', 77: 'flaky', 10: 'empty', 140: 'empty'},
    ),
    'function_push_recorded': Case(PRODUCT, 40, '--concurrency 2', ('recorded', 40), has_waiting_receipts),
    'function_push_landed': Case(PRODUCT, 40, '--concurrency 2', ('landed', 40), lambda state: state['liveRuns']),
    'function_item_in_part': Case(
        PRODUCT, 16, '--workers 1', ('mid-item', 0), lambda state: state['deliveredInPart'], {6: 'huge'}
    ),
    'crawl_killed': Case(PAGE, 1, '', ('recorded', 9), has_waiting_receipts),
    'crawl_max_depth_killed': Case(PAGE, 1, '--max-depth 2', ('between', 9), has_waiting_receipts),
    'adding_interrupted': Case(
        ('function', 'shop.py:offer'),
        60,
        '--unique-by sku --required-fields price --skip-done',
        ('ctrl-c', 8),
        lambda state: state['rejectedRows'] and state['duplicateRows'],
        before='run --worker shop.py:offer --urls first.csv --unique-by sku --out rows.jsonl --storage earlier',
        fixed_settings={'skipDone': True, 'uniqueBy': ['sku']},
    ),
    'each_killed': Case(
        ('each', 'sh one.sh {}'), 30, '', ('between', 20), lambda state: has_waiting_receipts(state) and state['raised']
    ),
    'made_actor_killed': Case(
        ('actor', 'actor'),
        40,
        '',
        ('between', 30),
        lambda state: has_waiting_receipts(state) and len(state['finished']) < 30,
        {3: 'gone'},
        before='make-actor shop.py:product ./actor',
    ),
    'command_killed': Case(
        ('command', 'sh many.sh'), 30, '--batch-size 4', ('recorded', 20), lambda state: state['liveRuns']
    ),
    'command_with_receipts_killed': Case(
        ('command', 'sh many.sh receipts'), 30, '--workers 3', ('between', 20), has_waiting_receipts
    ),
    'function_finished': Case(PRODUCT, 10, kinds={3: 'broken', 4: 'flaky', 5: 'empty'}, out='rows.csv'),
    'crawl_finished': Case(PAGE, 1, '--max-depth 1'),
}


def write_list(path, items, kinds):
    lines = (f'https://shop.test/p/{number},sku-{number},{kinds.get(number, "plain")}\n' for number in range(items))
    path.write_text('url,sku,kind\n' + ''.join(lines))


def run_job(case, root, calls):
    shutil.copytree(HERE / 'workers', root, ignore=shutil.ignore_patterns('__pycache__'))
    write_list(root / 'list.csv', case.items, case.kinds)
    variables = {
        'PATH': f'{PROGRAM.parent}:{os.defpath}',
        'PYTHONDONTWRITEBYTECODE': '1',
        'SHOP_IS_FREEZING': '1',
        'SHOP_CALLS': str(calls),
    }

    def run(*command):
        done = subprocess.run(command, cwd=root, env=variables, capture_output=True, text=True, check=False)
        assert 'Traceback' not in done.stderr, done.stderr
        return done.returncode

    if case.before:
        write_list(root / 'first.csv', 6, {})
        assert run(PROGRAM, *shlex.split(case.before)) == 0
        (root / 'first.csv').unlink()
        shutil.rmtree(root / 'earlier', ignore_errors=True)
    if not case.stop:
        return run(PROGRAM, *case.arguments()) == 0
    code = run(sys.executable, HERE / 'stop_at.py', *map(str, case.stop), *case.arguments())
    return code == (1 if case.stop[0] == 'ctrl-c' else -signal.SIGKILL)


def open_copy(path, scratch):
    """Open a copy of a database, since opening it would empty its write-ahead log."""
    place = mkdtemp(dir=scratch)
    for each in path.parent.glob(f'{path.name}*'):
        shutil.copy(each, place)
    return closing(sqlite3.connect(Path(place, path.name)))


def describe(folder, scratch):
    """Say what the job holds. An item is `finished` if its rows were delivered, or are followed by a receipt."""
    checkpoint = json.loads((folder / 'state/CHECKPOINT.json').read_text())
    output, datasets = checkpoint['output'], {}
    with open_copy(folder / 'platform/platform.sqlite3', scratch) as db:
        for id_, row in db.execute('SELECT storage_id, json FROM items ORDER BY position'):
            datasets.setdefault(id_, []).append(json.loads(row))
        [live_runs] = db.execute("SELECT count(*) FROM runs WHERE status = 'RUNNING'").fetchone()

    def names(rows):
        whole = (row for row in rows if row.get('price', 1) and ('input' in row or 'part' in row))
        return Counter(row.get('input') or row['url'] for row in whole)

    delivered, receipted = names(datasets.pop(output['dataset_id'], [])), Counter()
    for rows in datasets.values():
        receipts = [place for place, row in enumerate(rows) if '#receipts' in row or '#done' in row]
        receipted |= names(rows[: max(receipts, default=0)])
    logs = ''.join(path.read_text() for path in folder.glob('platform/logs/*'))
    return {
        'finished': sorted(delivered | receipted),
        'undelivered': sorted(receipted.keys() - delivered.keys()),
        'deliveredInPart': sorted(name for name in delivered if delivered[name] < receipted[name]),
        'raised': sorted(set(re.findall(r'ERROR (https://shop.test/p/\d+)', logs))),
        'liveRuns': live_runs,
        'pushing': output['pushing'],
        'journalPages': checkpoint['journal_pages'],
        'rejectedRows': output['rejected_rows'],
        'duplicateRows': output['duplicate_rows'],
    }


def dump(path, scratch):
    """Return a database as SQL in which every value can be read, and so be given a placeholder."""

    def literal(value):
        if isinstance(value, bytes):
            return f'CAST({literal(value.decode())} AS BLOB)'
        if isinstance(value, str):
            return "'" + value.replace("'", "''") + "'"
        return 'NULL' if value is None else repr(value)

    with open_copy(path, scratch) as db:
        schema = db.execute('SELECT type, name, sql FROM sqlite_master WHERE sql IS NOT NULL').fetchall()
        lines = ['BEGIN', *(sql for *_, sql in schema), 'COMMIT']
        version, mode = db.execute('SELECT * FROM pragma_user_version, pragma_journal_mode').fetchone()
        lines += [f'PRAGMA user_version = {version}', f'PRAGMA journal_mode = {mode}', 'BEGIN']
        for table in (name for kind, name, _ in schema if kind == 'table'):
            rows = db.execute(f'SELECT * FROM {table}')
            lines += (f'INSERT INTO {table} VALUES ({", ".join(map(literal, row))})' for row in rows)
    return ';\n'.join([*lines, 'COMMIT', '']).encode()


def write_archive(target, root, fixture, keys, scratch):
    neutral = {str(PACKAGE): 'spawn_workers', sys.prefix: 'venv', sys.base_prefix + '/lib': 'lib'}
    replacements = {value: placeholder for placeholder, value in keys.items()} | {str(root): '@ROOT@'} | neutral
    local = [str(root.parent), gettempdir() + '/', str(Path.home()) + '/', str(HERE), *keys.values()]

    def without_paths(body):
        for old, new in replacements.items():
            body = body.replace(old.encode(), new.encode())
        return body

    members = [('fixture.json', json.dumps(fixture, indent=1).encode(), 0)]
    for path in sorted(root.rglob('*')):
        if path.is_dir() or path.name.endswith(('-wal', '-shm')) or '__pycache__' in path.parts:
            continue
        name, body = str(path.relative_to(root)), path.read_bytes()
        if body.startswith(b'SQLite format 3'):
            name += '.wal.sql' if Path(f'{path}-wal').exists() else '.sql'
            body = dump(path, scratch)
        is_packed = name.endswith('.gz')
        body = body if is_packed else without_paths(body)
        text = gzip.decompress(body) if is_packed else body
        assert not [each for each in local if each.encode() in text], name
        members.append((without_paths(name.encode()).decode(), body, path.stat().st_mtime))
    with tarfile.open(target, 'w:xz') as archive:
        for name, body, modified_at in members:
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(body), modified_at
            archive.addfile(member, io.BytesIO(body))


def freeze(case, target, scratch):
    """Run the job once, and write its archive if it has stopped in the state that is wanted."""
    root = scratch / 'project'
    if not run_job(case, root, scratch / 'calls.log'):
        print(target.name, 'did not end as planned')
        return False
    [folder] = root.glob('storage/spawn-workers/*-*')
    state = describe(folder, scratch)
    print(target.name, {name: len(value) if isinstance(value, list | dict) else value for name, value in state.items()})
    if not case.holds(state):
        return False
    parts = json.loads((folder / 'state/origin.json').read_text())['parts']
    worker_digest = parts.pop('worker')
    identity = {'folder_parts': parts, 'worker': case.worker, 'fixed_settings': case.fixed_settings}
    keys = runpy.run_path(target.with_name('keys.py'))['keys'](str(root), **identity)
    stored = worker_digest + folder.name + (folder / 'state/CHECKPOINT.json').read_text()
    wrong = [name for name, value in keys.items() if value not in stored and name != '@BUILD@']
    assert not wrong, f'keys.py does not compute {wrong} as this release does.'
    write_archive(target, root, {'arguments': case.arguments(), 'identity': identity, 'state': state}, keys, scratch)
    return True


def main(release, *names):
    for name in names or CASES:
        for _ in range(TRIES):
            with TemporaryDirectory() as scratch:
                if freeze(CASES[name], Path(release, f'{name}.tar.xz'), Path(scratch).resolve()):
                    break
        else:
            sys.exit(f'{name} never stopped in the state that is wanted.')


if __name__ == '__main__':
    main(*sys.argv[1:])
