"""The token of `apify login`. Its folder is the test's own, and no test reads a real keyring."""

import asyncio
import json
import os
import subprocess
from pathlib import Path

import pytest
from support.results import items, urls_in

from spawn_workers.errors import JobError
from spawn_workers.local_job.tokens import api_token, api_url, link_headers


@pytest.fixture
def login(tmp_path, monkeypatch):
    """The file that apify-cli writes."""
    (folder := tmp_path / 'login').mkdir()
    monkeypatch.setenv('__APIFY_INTERNAL_TEST_AUTH_PATH__', os.path.relpath(folder, Path.home() / '.apify'))
    return folder / 'auth.json'


@pytest.fixture
def keyring(login, tmp_path, monkeypatch):
    """A login in the keyring, and the only program on PATH, which stands in for `apify`."""
    login.write_text(json.dumps({'username': 'me', 'secretsBackend': 'keyring'}))
    monkeypatch.delenv('APIFY_DISABLE_KEYRING')
    monkeypatch.setenv('PATH', str(tmp_path))
    (program := tmp_path / 'apify').write_text('#!/bin/sh\necho >> "$0.calls"\n[ "$*" = "auth token" ] && echo kept\n')
    program.chmod(0o755)
    return program


async def test_a_job_on_apify_uses_the_login(login, platform, quick_actor, cli, tmp_path):
    platform.add_actor(quick_actor)
    login.write_text(json.dumps({'token': platform.token, 'secretsBackend': 'file'}))
    flags = '--worker', 'me/worker', '--input-urls', *items(0), '--out', 'rows.jsonl'
    done = await asyncio.to_thread(cli, 'run', *flags, env={'APIFY_API_BASE_URL': platform.url})
    assert urls_in(tmp_path / 'rows.jsonl') == items(0), done.stderr


@pytest.mark.parametrize(
    ('content', 'token'), [('{"token": "old"}', 'old'), ('{"username": "me"}', None), ('{"tok', None), ('[]', None)]
)
def test_a_file_of_an_earlier_cli_or_a_damaged_one(content, token, login):
    login.write_text(content)
    assert api_token(None) == token


def test_the_keyring_is_read_by_the_cli_and_comes_last(keyring, monkeypatch):
    assert (api_token(None), api_token('given')) == ('kept', 'given')
    assert link_headers(None)(f'{api_url()}/v2/datasets') == {'Authorization': 'Bearer kept'}
    monkeypatch.setenv('APIFY_DISABLE_KEYRING', '1')
    assert api_token(None) is None
    monkeypatch.setenv('APIFY_TOKEN', 'exported')
    assert api_token(None) == 'exported'


def test_a_keyring_that_cannot_be_read_is_named(keyring):
    keyring.write_text('#!/bin/sh\necho Error\nexit 1\n')
    with pytest.raises(JobError, match='`apify auth token` did not give it: set APIFY_TOKEN'):
        api_token(None)
    keyring.unlink()
    with pytest.raises(JobError, match='is not on PATH'):
        api_token(None)


def test_a_local_job_never_asks_the_keyring(keyring, cli, tmp_path):
    (tmp_path / 'scrape.py').write_text('def scrape(url): return {}')
    assert cli('run', '--worker', 'scrape.py:scrape', '--input-urls', *items(0)).returncode == 0
    assert link_headers(None)('http://127.0.0.1/urls.txt') == {}
    assert not (tmp_path / 'apify.calls').exists()


async def test_the_real_cli_stores_and_prints_the_token_as_expected(apify_cli, login, platform, monkeypatch):
    monkeypatch.setenv('APIFY_CLIENT_BASE_URL', platform.url)

    def apify(*words):
        return subprocess.run([apify_cli, *words], stdin=subprocess.DEVNULL, capture_output=True, check=True, text=True)

    await asyncio.to_thread(apify, 'login', f'--token={platform.token}')
    assert api_token(None) == platform.token
    assert (await asyncio.to_thread(apify, 'auth', 'token')).stdout.split() == [platform.token]
