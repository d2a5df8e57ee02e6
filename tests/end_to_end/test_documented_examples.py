"""The examples are taken from the pages, so they cannot go stale."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from support.results import rows_in, urls_in

from spawn_workers.inputs import Settings

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / 'README.md', *sorted((ROOT / 'docs').glob('*.md'))]


def blocks(page, language):
    return re.findall(rf'```{language}\n(.*?)```', (ROOT / page).read_text(), re.DOTALL)


@pytest.mark.slow
@pytest.mark.parametrize(('language', 'file'), [('python', 'main.py'), ('js', 'main.js')])
async def test_the_calls_in_the_readme(language, file, platform, client, python_worker, site, tmp_path, request):
    [section], parent = site.urls(1), tmp_path / 'parent'
    parent.mkdir()
    (parent / file).write_text(blocks('README.md', language)[-1].replace('https://example.com', section))
    if language == 'js':
        (parent / 'package.json').write_text('{"type": "module"}')
        (parent / 'node_modules').symlink_to(request.getfixturevalue('js_worker') / 'node_modules')
    parent_id, *_ = map(platform.add_actor, (parent, ROOT, python_worker))
    run = await client.actor(parent_id).call(logger=None)
    log = platform.log_path(run.id).read_text()
    assert run.status == 'SUCCEEDED', log
    assert sorted(re.findall(f'{section}/(.)$', log, re.MULTILINE)) == ['a', 'b']


@pytest.mark.slow
def test_the_commands_in_the_readme(cli, site, url_file, tmp_path):
    lines = ''.join(blocks('README.md', 'sh')[2:]).splitlines()
    function, each, command, local, remote = (shlex.split(line)[1:] for line in lines)
    (tmp_path / 'titles.py').write_text(blocks('README.md', 'python')[0])
    url_file(urls := site.urls(3))
    assert cli(*function).returncode == 0
    assert {row['input']: row['title'] for row in rows_in(tmp_path / 'titles.csv')} == {u: site.title(u) for u in urls}
    assert shlex.join(['spawn-workers', *each]) in ''.join(blocks('docs/functions.md', 'sh'))  # Run below.
    (tmp_path / 'examples').symlink_to(ROOT / 'examples')
    (tmp_path / 'urls.csv').write_text('\n'.join(['url', *site.urls(4)]))
    assert shlex.join(['spawn-workers', *command]) in blocks('docs/tasks.md', 'sh')[0].splitlines()  # Run below.
    assert cli(*local).returncode == 0
    assert len((tmp_path / 'results.jsonl').read_text().splitlines()) == 4
    assert 'needs a token' in cli(*remote).stderr


@pytest.mark.slow
def test_the_documented_inputs_are_valid(cli, url_file, tmp_path, site):
    assert not list(Settings.parse(json.loads(blocks('docs/local-runs.md', 'json')[0])).warnings())
    worker = tmp_path / 'worker'
    worker.mkdir()
    (worker / 'main.py').touch()
    (worker / 'INPUT_SCHEMA.json').write_text(f'{{"properties": {blocks("docs/workers.md", "json")[0]}}}')
    done = cli('run', '--worker', worker, '--urls', url_file(site.urls(1)), '--dry-run')
    assert (done.returncode, 'Warning' in done.stderr) == (0, False)


@pytest.mark.slow
def test_the_tasks_and_the_python_api(shell, script, site, tmp_path):
    [base], urls, terms = site.urls(1), site.urls(2), ['007', 'tea & "cake"']

    def here(page, language):
        return [block.replace('https://example.com', base) for block in blocks(page, language)]

    for name, code in zip(
        ('scrape.py', 'crawl.py', 'shop.py', 'search.py'), here('docs/tasks.md', 'python'), strict=True
    ):
        (tmp_path / name).write_text(code)
    (tmp_path / 'urls.txt').write_text('\n'.join([*urls, f'{base}/gone?status=404']))
    (tmp_path / 'terms.txt').write_text('\n'.join(terms))
    (tmp_path / 'products.csv').write_text(f'sku,page\n01,{urls[0]}\n')
    sitemap = f'<urlset>{"".join(f"<url><loc>{url}</loc></url>" for url in urls)}</urlset>'
    home = '<a href="a.html#top">A</a> <a href="index.html">Home</a>'
    for name, content in (('urls.txt', '\n'.join(urls)), ('sitemap.xml', sitemap), ('index.html', home)):
        site.files[f'{site.title(base)}/{name}'] = content.encode()

    for line in ''.join(here('docs/tasks.md', 'sh')).splitlines():
        done = shell(line)
        assert done.returncode == 0, done.stdout + done.stderr
    assert [urls_in(tmp_path / name) for name in ('rows.jsonl', 'nightly.csv', 'pages.jsonl')] == [urls] * 3
    assert [len(rows_in(tmp_path / name)) for name in ('polite.csv', 'gentle.jsonl', 'titles.csv')] == [2] * 3
    assert [(row['sku'], row['url']) for row in rows_in(tmp_path / 'joined.csv')] == [('01', urls[0])]
    assert sorted(row['input'] for row in rows_in(tmp_path / 'site.csv')) == [f'{base}/a.html', f'{base}/index.html']
    assert sorted(row['term'] for row in rows_in(tmp_path / 'found.csv')) == terms

    [code] = here('docs/python-api.md', 'python')
    printed = subprocess.check_output([sys.executable, '-c', code], cwd=tmp_path, text=True, timeout=120)
    assert sorted(printed.split()) == ['SUCCEEDED', *[f'{base}/a'] * 2, *[f'{base}/b'] * 2]


@pytest.mark.slow
def test_the_page_on_functions(shell, script, site, url_file, tmp_path):
    (tmp_path / 'pages.py').write_text(blocks('docs/functions.md', 'python')[0])
    url_file(urls := site.urls(3))
    for line in ''.join(blocks('docs/functions.md', 'sh')).splitlines():
        done = shell(line)
        assert done.returncode == 0, done.stdout + done.stderr
    assert site.hit_counts(urls) == [4] * 3
    assert sorted(row['input'] for row in rows_in(tmp_path / 'sizes.csv')) == urls
    assert site.title(urls[0]) in (tmp_path / 'page-0').read_text()


def test_the_reference_has_every_input():
    listed = set(re.findall(r'^\| `(\w+)`', (ROOT / 'docs/reference.md').read_text(), re.MULTILINE))
    assert {field.alias for field in Settings.model_fields.values()} <= listed


@pytest.mark.parametrize('page', PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r'\]\((?!https?:)([^)#]*)#?([^)]*)\)', page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r'^#+ (.*)', target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r'[^\w-]', '', each.lower().replace(' ', '-')) for each in headings]
