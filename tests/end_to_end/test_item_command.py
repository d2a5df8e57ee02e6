"""`spawn-workers item` on the folders of real jobs."""

import asyncio
import json
import re
import signal

import pytest
from support.results import items, job_folder, said, visits
from support.waiting import wait_until

from spawn_workers.cli.item_report.search import Query

FUNCTION = """
def scrape(url):
    if url.endswith('nothing'):
        return None
    if url.endswith('broken'):
        raise ValueError('no price')
    if url.endswith('home'):
        return {'#follow': ['shelf']}
    if url.endswith('shelf'):
        return [{'n': 1}, {'n': 2, '#follow': ['deep']}]
    return {'n': 0}
"""


@pytest.fixture
def item_report(cli, tmp_path):
    """Returns the verdict on an item of the latest job, and the whole output."""

    def tell(item):
        done = cli('item', job_folder(tmp_path), item)
        assert not done.stderr
        verdict = done.stdout.strip().partition(':')[0]
        assert done.returncode == (verdict in ('Not in the job', 'Unknown'))
        return verdict, done.stdout

    return tell


@pytest.fixture
def function(tmp_path):
    (tmp_path / 'shop.py').write_text(FUNCTION)
    return '--worker', 'shop.py:scrape'


def contents(folder):
    return {path: path.is_file() and (path.stat().st_mtime_ns, path.read_bytes()) for path in folder.rglob('*')}


def test_a_finished_job_tells_each_items_line_runs_and_rows(script, url_file, cli, item_report, tmp_path):
    urls = items(*range(9), 'crash', 'dead', 10)
    cli('run', *script, '--urls', url_file([*urls, 'no address', urls[1]]), '--deduplicate')
    before = contents(job_folder(tmp_path))

    verdict, output = item_report(urls[1])
    assert (verdict, said('From', output)) == ('Done', 'line 2 of the list')
    assert said('Rows', output).startswith('1 row with it in the field "url"')
    assert f'{{"url": "{urls[1]}"' in output
    assert '--deduplicate dropped it' in output.partition('Skipped:')[2]

    verdict, output = item_report(urls[9])
    logs = [(tmp_path / path).read_text() for path in re.findall('Log: (.*)', output)]
    assert (verdict, said('From', output)) == ('Missing', 'line 10 of the list')
    assert sum('crashed' in log for log in logs) == visits(tmp_path).count(urls[9]) > 1
    assert 'FAILED (exit code 1)' in output and '\x1b' not in output

    verdict, output = item_report(urls[10])
    assert (verdict, '404' in said('Reason', output)) == ('Missing', True)
    verdict, output = item_report('127.0.0.1/10/')
    assert (verdict, said('From', output)) == ('Done', 'line 12 of the list')
    assert [item_report(each)[0] for each in ('no address', *items(11))] == ['Skipped', 'Not in the job']
    assert contents(job_folder(tmp_path)) == before


def test_a_crawl_tells_where_an_item_was_found(function, url_file, cli, item_report):
    cli('run', *function, '--urls', url_file(items('nothing', 'home', 'broken')), '--max-depth', 1)
    home, shelf, deep, nothing, broken = items('home', 'shelf', 'deep', 'nothing', 'broken')
    verdict, output = item_report(shelf)
    assert (verdict, said('Found on', output).split()[0], said('Rows', output)[:6]) == ('Done', home, '2 rows')
    verdict, output = item_report(deep)
    assert (verdict, said('Found on', output).split()[0], '--max-depth' in output) == ('Left out', shelf, True)
    assert item_report(nothing)[0] == 'Done without a row'
    verdict, output = item_report(broken)
    assert (verdict, output.count('This item: ValueError: no price')) == ('Missing', 3)


def test_an_item_that_an_earlier_job_did_is_skipped(function, cli, item_report):
    flags = '--out', 'rows.jsonl', '--skip-done', '--max-workers-per-host', 2
    cli('run', *function, *flags, '--input-urls', *items(1))
    cli('run', *function, *flags, '--input-urls', *items(0, 1, 2))
    verdict, output = item_report(*items(1))
    assert (verdict, said('Why', output)) == ('Skipped', 'An earlier job has done it.')
    assert item_report(*items(2))[0] == 'Done'


def test_a_running_job_and_a_killed_one(script, url_file, spawn, item_report, tmp_path):
    urls = items(0, 1, 'slow', 3, 4)
    (tmp_path / 'hold').touch()
    process = spawn('run', *script, '--urls', url_file(urls), '--workers', 1, '--batch-size', 2)
    wait_until(lambda: urls[2] in visits(tmp_path))
    wait_until(lambda: 'is running' in item_report(urls[2])[1])
    wait_until(lambda: item_report(urls[0])[0] == 'Done')
    assert [item_report(url)[0] for url in (urls[2], urls[4])] == ['In progress', 'Waiting']
    process.send_signal(signal.SIGKILL)
    process.wait()
    verdict, output = item_report(urls[2])
    assert (verdict, 'had not ended' in said('Run', output)) == ('Waiting', True)


def test_rows_that_name_no_item_are_not_tied_to_one(url_file, cli, item_report):
    command = """while read -r line; do echo '{"n": 1}'; done"""
    cli('run', '--command', command, '--urls', url_file(['red shoes', 'blue shoes']), '--plain-items')
    verdict, output = item_report('blue shoes')
    assert (verdict, 'none can be tied to it' in said('Rows', output)) == ('Unchecked', True)


async def test_a_job_on_apify_whose_list_is_a_dataset(platform, client, quick_actor, cli, item_report):
    platform.add_actor(quick_actor)
    urls = items(*range(7))
    dataset = await client.datasets().get_or_create(name='urls')
    await client.dataset(dataset.id).push_items([{'url': url} for url in urls])
    env = {'APIFY_TOKEN': platform.token, 'APIFY_API_BASE_URL': platform.url}
    await asyncio.to_thread(cli, 'run', '--worker', 'me/worker', '--input-urls-dataset-id', 'urls', env=env)
    verdict, output = item_report(urls[5])  # The platform cannot answer meanwhile, since this blocks its event loop.
    assert (verdict, said('From', output)) == ('Done', 'item 5 of the list, counted from 0')
    assert 'Log: https://console.apify.com/view/runs/' in output


def test_a_wrong_or_damaged_folder_gets_one_message(script, url_file, cli, tmp_path):
    cli('run', *script, '--urls', url_file(items(0)))
    folder = job_folder(tmp_path)
    assert folder.name in cli('item', 'storage', 'x').stderr
    (folder / 'state/job.sqlite').write_text('not a database')
    assert 'is damaged' in cli('item', folder, 'x').stderr


@pytest.mark.parametrize(
    ('typed', 'name', 'is_match'),
    [
        ('shop.test/p/1?b=2&a=1', 'http://www.SHOP.test/p/1/?a=1&b=2#top', True),
        ('https://shop.test/é1 x', 'https://shop.test/%C3%A91%20x', True),
        ('https://shop.test/%C3%A91', 'https://shop.test/é1', True),
        ('https://shop.test/b', 'https://shop.test/a/../b', True),
        ('https://shop.test/a/../b', 'https://shop.test/b', True),
        ('St. Louis/é2\n3', 'St. Louis/é2\n3', True),
        ('red shoes', ' red shoes', True),
        ('https://shop.test/p/1', 'https://shop.test/p/11', False),
        ('https://shop.test/p/1', 'https://other.test/p/1', False),
    ],
)
def test_the_quick_tests_lose_no_match(typed, name, is_match, tmp_path):
    (path := tmp_path / 'rows.jsonl').write_text(json.dumps({'url': name}) + '\n\n{"url": "cut')
    query = Query(typed)
    assert (
        sum(query.matches(name) for _ in query.with_all_words([name]))
        == len(query.rows_in(path, lambda row: [row['url']]))
        == is_match
    )
