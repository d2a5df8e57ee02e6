"""The terminal and the log mask the secrets of items, and the result and the lists for a redo keep them."""

import logging

from support.results import job_folder, urls_in

import spawn_workers

URLS = [f'http://me:hush@127.0.0.1/{word}?api_key=hush' for word in ('0', '1', 'crash', 'dead')]


def test_the_terminal_masks_them(script, url_file, cli, tmp_path):
    done = cli('run', *script, '--urls', url_file(URLS), '--out', 'rows.jsonl', '--max-retries', 0)
    folder = job_folder(tmp_path)
    stories = ''.join(cli('item', folder, url).stdout for url in URLS)
    assert 'hush' not in done.stdout + done.stderr + stories
    assert 'http://***@127.0.0.1/crash?api_key=***' in done.stderr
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
