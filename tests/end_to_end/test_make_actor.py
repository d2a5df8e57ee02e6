"""`make-actor` writes an Actor that runs here, and that Apify's tools take."""

import json
import subprocess
import sys
from importlib import metadata

import pytest
from support.results import rows_in

FILES = {
    'shop/__init__.py': '',
    'shop/pages.py': 'import yarl\nfrom . import prices\n\ndef scrape(url):\n    import lazy\n'
    '    return prices.of(url)\n'
    "\nif __name__ == '__main__':\n    import spawn_workers\n",
    'shop/prices.py': 'def of(url): return {"price": 10 // int(url[-1])}',
    'shop/unused.py': '',
    'shop/customers.csv': 'name',
    'lazy.py': '',
    '.env': 'KEY=1',
    'requirements.txt': '--index-url https://me:password@packages.test\nlxml>=1\n',
}


@pytest.fixture
def actor(cli, tmp_path):
    (tmp_path / 'shop').mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    done = cli('make-actor', 'shop/pages.py:scrape', 'My Actor')
    assert done.returncode == 0, done.stderr
    return tmp_path / 'My Actor'


def test_it_has_the_modules_and_their_packages_and_nothing_else(actor, apify_cli):
    copied = {path.relative_to(actor / 'function').as_posix() for path in (actor / 'function').rglob('*.*')}
    assert copied == {'shop/__init__.py', 'shop/pages.py', 'shop/prices.py', 'lazy.py'}
    wanted = [f'{name}=={metadata.version(name)}' for name in ('lxml', 'yarl')]
    assert (actor / 'requirements.txt').read_text().split() == wanted
    subprocess.run([apify_cli, 'validate-schema'], cwd=actor, check=True, capture_output=True)


def test_it_gives_receipts_even_from_the_actors_defaults(actor, cli, record, tmp_path):
    urls = [f'http://127.0.0.1/{number}' for number in range(3)]
    (tmp_path / 'input.json').write_text(json.dumps({'inputUrls': urls, 'workerActorId': str(actor)}))
    (tmp_path / 'shop/prices.py').unlink()
    cli('run', '--input', 'input.json', '--out', 'out.jsonl')
    assert {row['input']: row['price'] for row in rows_in(tmp_path / 'out.jsonl')} == {urls[1]: 10, urls[2]: 5}
    assert 'prices.py, line 1' in record('FAILURES')['itemsWithoutRows'][0]['reason']


def test_a_second_time_keeps_what_the_user_has_added(actor, cli, tmp_path):
    for name in ('Dockerfile', 'requirements.txt', 'function/data.csv'):
        (actor / name).write_text('own\n')
    (tmp_path / 'lazy.py').write_text('NEW = 1')
    assert cli('make-actor', 'shop.pages:scrape', actor).returncode == 0
    assert all(
        'own\n' in (actor / name).read_text() for name in ('Dockerfile', 'requirements.txt', 'function/data.csv')
    )
    assert (actor / 'function/lazy.py').read_text() == 'NEW = 1'


def test_a_second_time_replaces_the_code_and_the_python_of_an_earlier_release(actor, cli, tmp_path):
    (stale := actor / 'src/runner/supervisor.py').write_text('def main(task): pass')
    (actor / 'src/__main__.py').write_text('from .runner.supervisor import main')
    (actor / 'Dockerfile').write_text('FROM apify/actor-python-playwright:3.9\nRUN echo 3.9\n')
    assert cli('make-actor', 'shop.pages:scrape', actor).returncode == 0
    assert not stale.exists()
    assert (actor / 'Dockerfile').read_text() == 'FROM apify/actor-python-playwright:3.11\nRUN echo 3.9\n'
    (tmp_path / 'urls.txt').write_text('http://127.0.0.1/2')
    cli('run', '--worker', actor, '--urls', 'urls.txt', '--out', 'out.jsonl')
    assert [row['price'] for row in rows_in(tmp_path / 'out.jsonl')] == [5]


def test_the_job_quotes_why_its_function_cannot_be_loaded(actor, cli, url_file):
    (actor / 'function/shop/prices.py').write_text('import absent')
    done = cli('run', '--worker', actor, '--urls', url_file(['http://127.0.0.1/1']), '--max-retries', 0)
    assert done.returncode == 1 and "No module named 'absent'" in done.stdout


def test_an_older_python_is_told_what_the_actor_needs(actor):
    start = "import runpy, sys; sys.version_info = (3, 10, 0); runpy.run_module('src')"
    done = subprocess.run([sys.executable, '-c', start], cwd=actor, capture_output=True, text=True, check=False)
    assert done.returncode == 1 and 'needs Python 3.11 or later' in done.stderr


def test_a_key_and_a_foreign_folder_are_refused(actor, cli, tmp_path):
    assert 'not written by make-actor' in cli('make-actor', 'shop.pages:scrape', 'shop').stderr
    (tmp_path / 'lazy.py').write_text("\nAPI_KEY = 'a1b2c3d4e5f6'")
    errors = cli('make-actor', 'shop.pages:scrape', 'other').stderr
    assert 'Line 2 of lazy.py' in errors and 'a1b2' not in errors
    assert not (tmp_path / 'other').exists()
