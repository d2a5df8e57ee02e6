"""The terminal and the log mask the secrets of items, and the result and the lists for a redo keep them."""

import logging

import pytest
from support.results import items, job_folder, urls_in

import spawn_workers

URLS = [f'http://me:hush@127.0.0.1/{word}?api_key=hush' for word in ('0', '1', 'crash', 'dead')]


def test_the_terminal_masks_them(script, url_file, cli, tmp_path):
    done = cli('run', *script, '--urls', url_file(URLS), '--out', 'rows.jsonl', '--max-retries', 0)
    folder = job_folder(tmp_path)
    stories = ''.join(cli('item', folder, url).stdout for url in URLS)
    assert 'hush' not in done.stdout + done.stderr + stories
    assert 'http://***@127.0.0.1/crash?api_key=***' in done.stdout
    assert urls_in(tmp_path / 'rows.jsonl') == URLS[:2]
    assert urls_in(folder / 'missing-items.jsonl') == URLS[2:]
    assert cli('item', folder, 'http://***@127.0.0.1/1?api_key=***').stdout.split()[0] == 'Done:'


def test_the_python_apis_log_masks_them(script, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    with caplog.at_level(logging.INFO, 'spawn_workers'):
        result = spawn_workers.run(command=script[1], urls=URLS, max_retries=0)
    assert 'http://***@127.0.0.1/crash?api_key=***' in caplog.text
    assert 'hush' not in caplog.text
    assert sorted(row['url'] for row in result.rows()) == URLS[:2]


LEAKS = """
import os, subprocess, sys
def f(url):
    if url.endswith('/1'):
        os.environ['LATE_API_KEY'] = 'vnetod-morf-hsuh'[::-1]
        raise KeyError(os.environ['LATE_API_KEY'])
    if url.endswith('/2'):
        subprocess.run(['false', '-H', 'Authorization: Bearer ' + 'hsuh'[::-1], os.environ['SHOP_TOKEN']], check=True)
    return {'url': url}
"""
SCRIPT = 'echo "{\\"url\\": \\"$u\\"}"; [ $u = http://127.0.0.1/0 ] || { echo "Error: $u, $SHOP_TOKEN" >&2; exit 1; }'


@pytest.mark.parametrize(
    'worker', [('--worker', 'w.py:f'), ('--each', f'u={{}}; {SCRIPT}'), ('--command', f'read u; {SCRIPT}')]
)
def test_a_secret_of_the_environment_or_in_a_header_reaches_no_file_of_the_job(worker, spawn, url_file, tmp_path):
    (tmp_path / 'w.py').write_text(LEAKS)
    flags = '--urls', url_file(items(0, 1, 2)), '--max-retries', 0, '--batch-size', 1, '--verbose'
    stdout, stderr = spawn('run', *worker, *flags, env={'SHOP_TOKEN': 'hush-of-the-shell'}).communicate(timeout=120)
    assert stdout.split()[0] == 'Incomplete:' and '***' in stdout
    assert 'hush' not in stdout + stderr
    assert not [
        path.name for path in job_folder(tmp_path).rglob('*') if path.is_file() and b'hush' in path.read_bytes()
    ]
