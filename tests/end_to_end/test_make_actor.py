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
    assert copied == {'shop/__init__.py', 'shop/pages.py', 'shop/prices.py', 'lazy.py', 'README.md'}
    wanted = [f'{name}=={metadata.version(name)}' for name in ('lxml', 'yarl')]
    assert (actor / 'requirements.txt').read_text().splitlines()[:-1] == wanted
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
    assert 'line 2 of lazy.py' in errors and 'a1b2' not in errors
    assert not (tmp_path / 'other').exists()
    (tmp_path / 'lazy.py').write_text("API_KEY = 'a1b2c3d4e5f6'  # pragma: allowlist secret")
    told = cli('make-actor', 'shop.pages:scrape', 'other').stdout.strip()
    assert told.startswith('Written: other is an Actor') and 'it can miss some' in told


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob('*') if path.is_file()}


def test_the_same_sources_give_the_same_bytes(actor, spawn, tmp_path):
    first = contents(actor)
    for folder, seed in ((actor, '1'), (tmp_path / 'elsewhere/My Actor', '2')):
        process = spawn('make-actor', 'shop/pages.py:scrape', folder, env={'PYTHONHASHSEED': seed})
        process.communicate(timeout=120)
        assert contents(folder) == first


def test_a_playwright_function_gets_the_browsers_of_its_version(actor, cli, tmp_path):
    assert 'playwright' not in (actor / 'Dockerfile').read_text()
    (tmp_path / 'lazy.py').write_text('from playwright.sync_api import sync_playwright')
    for folder in ('new', actor, actor):
        assert cli('make-actor', 'shop.pages:scrape', folder).returncode == 0
        steps = [line for line in (tmp_path / folder / 'Dockerfile').read_text().splitlines() if line[:1].isalpha()]
        assert steps[0] == f'FROM apify/actor-python-playwright:3.{sys.version_info.minor}'
        assert steps[2:4] == ['RUN pip install --no-cache-dir -r requirements.txt', 'RUN python -m playwright install']
        assert len(steps) == 7
        assert f'playwright=={metadata.version("playwright")}\n' in (tmp_path / folder / 'requirements.txt').read_text()
    assert json.loads((tmp_path / 'new/.actor/actor.json').read_text())['defaultMemoryMbytes'] == 2048


@pytest.mark.parametrize('has_git', [False, True])
def test_a_push_uploads_every_module_whatever_git_ignores(has_git, push, cli, tmp_path):
    for name in ('storage', 'lib'):
        (tmp_path / name).mkdir()
        (tmp_path / name / '__init__.py').touch()
    (tmp_path / 'w.py').write_text('import lib, storage\ndef f(url): pass')
    (tmp_path / '.gitignore').write_text('lib/\nstore/\n*.txt\n')
    assert cli('make-actor', 'w.py:f', 'actor').returncode == 0
    written = set(map(str, contents(actor := tmp_path / 'actor')))
    for name in ('storage/datasets/default/000000001.json', '.env', 'function/.env', 'src/__pycache__/a.pyc'):
        (actor / name).parent.mkdir(parents=True, exist_ok=True)
        (actor / name).touch()
    if has_git:
        subprocess.run(['git', 'init', '-q'], cwd=tmp_path, check=True)
        assert subprocess.call(['git', 'check-ignore', 'actor/function/storage/__init__.py'], cwd=tmp_path) == 1
    assert push(actor).keys() == written >= {'function/storage/__init__.py', 'function/lib/__init__.py'}


def test_a_function_in_an_installed_package_is_pushed_with_its_folder(push, cli, tmp_path):
    assert cli('make-actor', 'w3lib.url:canonicalize_url', 'actor').returncode == 0
    files = push(tmp_path / 'actor')
    assert [name for name in files if name.startswith('function/')] == ['function/README.md']
    assert files['requirements.txt'].startswith(f'w3lib=={metadata.version("w3lib")}\n')


def test_a_second_time_fixes_the_gitignore_of_an_earlier_release(actor, cli):
    (actor / '.gitignore').write_text('.env\nstorage\nown\n')
    assert cli('make-actor', 'shop.pages:scrape', actor).returncode == 0
    assert (actor / '.gitignore').read_text() == '.env\n/storage\nown\n'


def test_a_job_gives_the_setup_and_the_function_its_params(cli, url_file, tmp_path):
    (tmp_path / 'w.py').write_text('def f(url, context): return {"made": context.resource, **context.params}')
    (tmp_path / 'tools.py').write_text('def tool(params):\n    yield params["colour"]\n    open("closed", "w")')
    assert cli('make-actor', 'w.py:f', 'actor', '--setup', 'tools.py:tool').returncode == 0
    for name in ('w.py', 'tools.py'):
        (tmp_path / name).unlink()
    job = 'run', '--worker', './actor', '--urls', url_file([url := 'http://127.0.0.1/1']), '--out', 'out.jsonl'
    given = json.dumps({'params': {'limit': 5}, 'secretParams': {'key': 'k'}})
    done = cli(*job, '--param', 'colour=red', '--worker-input', given)
    assert (done.returncode, 'Warning' in done.stderr) == (0, False)
    assert rows_in(tmp_path / 'out.jsonl') == [{'input': url, 'made': 'red', 'colour': 'red', 'limit': 5, 'key': 'k'}]
    assert (tmp_path / 'actor/function/closed').exists()


def test_a_job_refuses_what_would_not_reach_the_function(actor, cli, url_file):
    job = 'run', '--worker', actor, '--urls', url_file(['http://127.0.0.1/1']), '--dry-run'
    assert 'sets "limit", which is a field of my-actor itself' in cli(*job, '--param', 'limit=5').stderr
    assert 'drop --items-field' in cli(*job, '--items-field', 'startUrls').stderr
    schema = json.loads((path := actor / '.actor/input_schema.json').read_text())
    del schema['properties']['params']
    path.write_text(json.dumps(schema))
    done = cli(*job, '--param', 'colour=red')
    assert done.returncode == 0 and 'which an earlier release made' in done.stdout + done.stderr
