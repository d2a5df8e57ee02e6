import csv
import json
import re
import shutil
from pathlib import Path

import pytest
from support.results import items, job_folder, rows_in, said, urls_in, visits

from spawn_workers.local_job.flags import FLAGS


@pytest.mark.parametrize('worker', ['python_worker', 'js_worker', 'legacy_worker'])
@pytest.mark.external
def test_unmodified_workers_crawl_every_page_once(worker, request, cli, url_file, site, tmp_path, record):
    urls, folder = site.urls(40), request.getfixturevalue(worker)
    done = cli('run', '--worker', folder, '--urls', url_file(urls), '--split-strategy', 'even', '--out', 'rows.jsonl')
    assert done.returncode == 0, done.stderr
    assert urls_in(tmp_path / 'rows.jsonl') == sorted(urls)
    assert site.hit_counts(urls) == [1] * 40
    assert done.stdout.split()[:2] == ['Complete:', '40']
    assert '0 of 40 items done, 40 left, 2 workers' in done.stderr
    assert '0 of 40 items done, 40 left, 2 workers' not in done.stdout
    assert 'workers running' not in done.stdout
    assert record('memory/MEMORY-REPORT-2')['peakMb'] > 30


@pytest.mark.external
def test_a_list_on_standard_input_becomes_a_csv(cli, python_worker, site, tmp_path, record):
    urls = [*site.urls(2), f'{site.url}/gone?status=404']
    table = 'Name;Link\n' + ''.join(f'x;{url}\n' for url in [*urls, 'soon'])
    flags = '--workers', 1, '--split-strategy', 'even', '--out', 'rows.csv'
    done = cli('run', '--worker', python_worker, '--urls', '-', *flags, stdin=table)
    with (tmp_path / 'rows.csv').open(encoding='utf-8-sig') as file:
        assert sorted(row['url'] for row in csv.DictReader(file)) == urls[:2]
    assert 'line 5 of standard input' in done.stderr
    assert record('SUMMARY')['itemsWithoutRows'] == 1


def test_a_script_works_through_two_lists_and_every_item_is_accounted_for(cli, script, url_file, tmp_path):
    live, [dead, crash] = items(*range(20), '$(touch${IFS}hacked)'), items('dead', 'crash')
    lists = '--urls', url_file([*live[:10], dead]), '--urls', url_file([crash, *live[10:]], 'more.txt')
    done = cli('run', *script, *lists, '--out', 'rows.jsonl')
    assert (done.returncode, urls_in(tmp_path / 'rows.jsonl')) == (0, sorted(live))
    assert done.stdout.strip().startswith('Incomplete: 21 of 23 items gave rows')
    assert '404' in done.stdout.partition('Failed')[2]
    assert dead in done.stdout and crash in done.stdout
    assert urls_in(tmp_path / said('Missing', done.stdout)) == sorted([crash, dead])
    assert '--tolerated-failed-percent' in done.stdout
    assert not (tmp_path / 'hacked').exists()
    assert not re.search('[\x00-\x09\x0b-\x1f\x7f-\x9f]', done.stdout + done.stderr)
    assert job_folder(tmp_path).stat().st_mode & 0o077 == 0

    moved = job_folder(tmp_path).rename(tmp_path / 'moved')
    links = re.findall(r'href="([^"]*\.log)"', (moved / 'REPORT.html').read_text())
    assert any(crash in (moved / link).read_text() for link in links if (moved / link).exists())
    assert not any(link.startswith(('/', 'file:')) for link in links)


def test_an_actor_with_two_fields_for_urls_is_told_which_flag_to_add(cli, url_file, tmp_path):
    (tmp_path / 'main.py').touch()
    field = {'title': 'URLs', 'description': '', 'type': 'array', 'editor': 'requestListSources'}
    (tmp_path / 'INPUT_SCHEMA.json').write_text(json.dumps({'properties': {'startUrls': field, 'shops': field}}))
    done = cli('run', '--worker', '.', '--urls', url_file(items(1)), '--dry-run')
    assert (done.returncode, '--items-field' in done.stderr, 'startUrls' in done.stderr) == (1, True, True)


def test_a_finished_or_different_job_is_not_resumed(cli, url_file, script, tmp_path):
    first, second = items(1), items(2)
    for urls in (first, first, second):
        assert cli('run', *script, '--urls', url_file(urls), '--out', 'rows.jsonl').returncode == 0
        assert urls_in(tmp_path / 'rows.jsonl') == urls
    assert visits(tmp_path) == first * 2 + second


def test_what_workers_store_is_found_as_files_and_named_stores_last(cli, quick_actor, url_file, tmp_path):
    for key in ('store-1', 'store-2'):
        done = cli('run', '--worker', quick_actor, '--urls', url_file(items(key)), '--out', 'rows.jsonl')
    assert rows_in(tmp_path / 'rows.jsonl')[0]['seen'] == ['store-1']
    places = [tmp_path / place for place in re.findall(r'Stored +(.*)', done.stdout)]
    assert [len(list(place.rglob('store-2*'))) for place in places] == [1, 1]


def test_the_pattern_of_the_original_runs_unchanged(cli, legacy_worker, site, tmp_path):
    parent = shutil.copytree(Path(__file__).parent / 'workers/original', tmp_path / 'parent')
    (parent / 'node_modules').symlink_to(legacy_worker / 'node_modules')
    [page] = site.urls(1)
    (tmp_path / 'input.json').write_text(json.dumps({'startUrl': f'{page}?links=8'}))
    done = cli('call', './parent', '--input', 'input.json', '--out', 'rows.jsonl')
    assert done.returncode == 0, done.stderr
    assert urls_in(tmp_path / 'rows.jsonl') == [f'{page}/{index}' for index in range(8)]
    assert {row['workerId'] for row in rows_in(tmp_path / 'rows.jsonl')} == {1, 2}
    assert said('Job', done.stdout).startswith('Not fully checked: 8 of 8')
    assert (tmp_path / said('Report', done.stdout)).is_file()
    assert {'workers': 2} in [json.loads(path.read_text()) for path in job_folder(tmp_path).rglob('OUTPUT.json')]


@pytest.mark.parametrize(
    ('flags', 'told'),
    [
        (['--worker', 'me/actor'], 'needs a token'),
        (['--worker', './nowhere'], 'nowhere'),
        (['--urls', 'missing.csv'], 'missing.csv'),
        (['--out', 'rows.xml'], '.jsonl'),
        (['--workers', '0'], 'Error: --workers: '),
        (['--fire-and-forget'], '--fire-and-forget cannot work'),
        (['--command', 'cat'], 'one worker'),
        (['--skip-done'], 'earlier job'),
        (['--urls', 'huge.txt'], 'larger than'),
        (['--input', 'urls.txt'], 'not valid JSON'),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_nothing(flags, told, cli, url_file, python_worker, tmp_path):
    with (tmp_path / 'huge.txt').open('wb') as file:
        file.truncate(10**12)  # It takes no room, but would take an hour to read.
    done = cli('run', '--worker', python_worker, '--urls', url_file(['http://127.0.0.1/']), *flags)
    assert (done.returncode, done.stdout) == (1, '')
    assert told in done.stderr.splitlines()[-1]
    assert not list(tmp_path.glob('storage/spawn-workers/*'))


def test_an_input_file_means_what_it_would_on_apify(cli, python_worker, tmp_path, record):
    given = {
        'inputUrls': [{'url': f'http://127.0.0.1/{index}'} for index in range(9)],
        'workerActorId': str(python_worker),
        'splitStrategy': 'even',
    }
    (tmp_path / 'INPUT.json').write_text(json.dumps(given))
    done = cli('run', '--input', 'INPUT.json', '--workers', 3, '--dry-run')
    assert (done.returncode, done.stdout.split()[0], record('SUMMARY')['plan']['ranges']) == (0, 'PLANNED', 3)


def test_the_help_is_short_and_the_long_help_has_a_flag_for_every_input(cli):
    short, long = (cli('run', flag, env={'COLUMNS': '80'}).stdout for flag in ('--help', '--help-all'))
    assert (len(re.findall('^  --', short, re.MULTILINE)), len(short.splitlines()) < 55) == (17, True)
    assert {flags[0] for flags in FLAGS.values()} <= set(re.findall('^  (--[a-z1-]+)', long, re.MULTILINE))
    assert long.index('--max-depth') < long.index('only for an Actor') < long.index('--batch-size')


def test_the_demo_isolates_its_page_and_finds_its_leak(cli, tmp_path, record):
    done = cli('demo')
    summary = record('SUMMARY')
    assert (done.returncode, summary['status'], summary['rows']) == (0, 'PARTIAL', 1496), done.stderr
    assert (summary['memory']['verdict'], summary['memory']['peakMb'] < 400) == ('leak', True)
    line = int(re.search(r'shop\.py, line (\d+) keeps \d+ KB for each page', done.stdout)[1])
    assert 'The leak' in (tmp_path / 'spawn-workers-demo/shop.py').read_text().splitlines()[line - 1]
    assert all(f'/products/{number}\n' in done.stdout for number in (17, 61))
    assert [url.rpartition('/')[2] for url in urls_in(tmp_path / said('Missing', done.stdout))] == [
        '1263',
        '17',
        '61',
        '640',
    ]
    assert (tmp_path / re.search(r'Report +(\S+)', done.stdout)[1]).read_text().startswith('<!')
