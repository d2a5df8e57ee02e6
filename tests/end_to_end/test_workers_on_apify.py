"""The command line with an Actor's name and a token. An emulator stands in for Apify."""

import asyncio
import sqlite3
from contextlib import closing

import pytest
from support.results import items, job_folder, urls_in, visits
from support.waiting import eventually

URLS = items(0, 1, 'slow', 3)


@pytest.fixture
def env(platform, quick_actor):
    platform.add_actor(quick_actor)
    (quick_actor / 'hold').touch()
    return {'APIFY_TOKEN': platform.token, 'APIFY_API_BASE_URL': platform.url}


@pytest.fixture
def command(url_file):
    flags = '--workers', 1, '--split-strategy', 'even', '--batch-size', 2, '--out', 'rows.jsonl'
    return 'run', '--worker', 'me/worker', '--urls', url_file(URLS), *flags


@pytest.mark.parametrize('mode', ['exactlyOnce', 'shared'])
async def test_another_writers_rows_are_left_out_or_told_of(mode, command, env, spawn, client, quick_actor, tmp_path):
    output = client.dataset((await client.datasets().get_or_create(name='results')).id)
    await output.push_items([{'url': 'from before'}])
    process = spawn(*command, '--output-dataset-id', 'results', '--output-mode', mode, env=env)
    await eventually(lambda: URLS[2] in visits(quick_actor))
    await eventually(lambda: has_rows(output, 3))
    await output.push_items([{'url': 'from another'}])
    (quick_actor / 'hold').unlink()
    stdout, stderr = await asyncio.to_thread(process.communicate, timeout=120)

    assert process.returncode == 0, stderr
    assert urls_in(tmp_path / 'rows.jsonl') == sorted(URLS + ['from another'] * (mode == 'shared'))
    assert ('cannot be told' in stderr) == (mode == 'shared')
    written = b''.join(path.read_bytes() for path in (tmp_path / 'storage').rglob('*') if path.is_file())
    assert env['APIFY_TOKEN'].encode() not in written + (stdout + stderr).encode()


async def has_rows(dataset, count):
    return (await dataset.get()).item_count >= count


async def test_runs_left_by_a_kill_are_told_of_and_taken_up_again(command, env, spawn, cli, quick_actor, tmp_path):
    process = spawn(*command, env=env)
    await eventually(lambda: URLS[2] in visits(quick_actor))
    process.kill()
    folder, other = job_folder(tmp_path), ('run', '--worker', 'me/worker', '--input-urls', *items(9), '--dry-run')
    assert f'{folder.name} still has 1 run on Apify' in (await asyncio.to_thread(cli, *other, env=env)).stderr

    with closing(sqlite3.connect(folder / 'state/job.sqlite')) as db, db:  # Its build is now no longer the latest.
        db.execute('UPDATE job SET executor = replace(executor, ?, ?)', ['"0.1.1"', '"0.1.0"'])
    (quick_actor / 'hold').unlink()
    done = await asyncio.to_thread(cli, *command, env=env)
    assert ('code has changed' in done.stderr, 'still has' in done.stderr) == (True, False)
    assert urls_in(tmp_path / 'rows.jsonl') == sorted(visits(quick_actor)) == sorted(URLS)
