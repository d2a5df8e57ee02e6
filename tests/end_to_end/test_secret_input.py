"""`secretWorkerInput` on the user's machine."""

import json
import subprocess

import pytest
from function_jobs import list_flags
from support.results import job_folder, rows_in, said

SECRET = 'Kx7"WmSecret'
FUNCTION = """
def f(item, context):
    print(context.params)
    if item == 'b':
        raise ValueError(f'refused {context.params}')
    return {'size': len(context.params['key']), 'mode': context.params['mode']}
"""
ACTOR = """
import asyncio, json
from apify import Actor

async def main():
    async with Actor:
        given = await Actor.get_input()
        print(json.dumps(given))
        if 'b' in given['queries']:
            raise ValueError(f'refused {given}')
        await Actor.push_data([{'q': q, 'size': len(given['key']), 'mode': given['mode']} for q in given['queries']])

asyncio.run(main())
"""


@pytest.mark.parametrize('worker', [['w.py:f'], ['./actor', '--items-field', 'queries']])
def test_the_worker_gets_it_and_no_file_does(worker, cli, tmp_path, record):
    (tmp_path / 'actor').mkdir()
    (tmp_path / 'actor/main.py').write_text(ACTOR)
    (tmp_path / 'w.py').write_text(FUNCTION)
    inputs = '--worker-input', '{"key": 1, "mode": 2}', '--secret-worker-input', json.dumps({'key': SECRET})
    done = cli('run', '--worker', *worker, *list_flags(tmp_path, 'abc'), *inputs, '--max-retries', 0, '--workers', 3)
    assert [(row['size'], row['mode']) for row in rows_in(tmp_path / 'out.jsonl')] == [(len(SECRET), 2)] * 2
    assert "'key': '***'" in json.dumps(record('FAILURES')).replace('*' * 9, '***')
    assert 'WmSecret' not in done.stdout + done.stderr
    assert not [path for path in tmp_path.rglob('*') if path.is_file() and b'WmSecret' in path.read_bytes()]

    redo = said('Redo', done.stdout)
    assert 'give --secret-worker-input again' in cli('redo', job_folder(tmp_path)).stderr
    words = subprocess.check_output(f'printf "%s\\n" {redo}', shell=True, text=True).splitlines()
    assert 'argument --secret-worker-input: not valid JSON' in cli(*words[1:]).stderr
