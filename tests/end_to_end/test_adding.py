"""A result file that is added to, job after job, has each item's rows once."""

import asyncio
import re
import shlex
import shutil
import signal
import sqlite3
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
from support.results import items, job_folder, said, visits
from support.waiting import wait_until

import spawn_workers
from spawn_workers.results.formats.export import read_rows
from spawn_workers.results.formats.tables import text_at

WORKER = """
import json, os, sys, time
for item in sys.stdin.read().splitlines():
    word = item.rsplit('/', 1)[-1]
    with open('visits', 'a') as visits:
        print(item, file=visits)
    while word == 'slow' and os.path.exists('hold'):
        time.sleep(0.05)
    if 'www' in item and not os.path.exists('mended'):
        sys.exit(1)
    url = item + '-there' * ('moved' in word)
    fields = {'nameless': {}, 'term': {'looked for': item}}.get(sys.argv[1], {'url': url, 'next': item + '+'})
    print(json.dumps(fields | {'seen': f'({word})', 'at': time.time(), 'pad': 'x' * int(os.environ.get('PAD', 0))}))
"""
ONE_BY_ONE = '--workers', 1, '--split-strategy', 'even', '--batch-size', 1, '--max-retries', 0


@pytest.fixture
def flags(tmp_path, url_file):
    """The flags of a job that adds these items to a file. Each list has a file of its own."""
    (tmp_path / 'worker.py').write_text(WORKER)

    def flags(urls, rows='named', out='rows.jsonl'):
        name = url_file(urls, f'list-{len(list(tmp_path.glob("list-*")))}.txt')
        return 'run', '--command', f'{shlex.quote(sys.executable)} worker.py {rows}', '--urls', name, '--out', out

    return flags


@pytest.fixture
def night(cli, flags):
    def night(urls, *more, **options):
        done = cli(*flags(urls, **options), '--skip-done', *more)
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    return night


@pytest.fixture
def held(spawn, tmp_path):
    """Starts a job, and returns its process once it hangs on the slow item."""

    def start(*command):
        (tmp_path / 'hold').touch()
        process = spawn(*command)
        wait_until(lambda: items('slow')[0] in visits(tmp_path))
        return process

    return start


def seen(path):
    return sorted(row['seen'][1:-1] for row in read_rows(path))


@pytest.mark.parametrize(('rows', 'out'), [('named', 'rows.xlsx'), ('nameless', 'rows.csv')])
def test_each_item_is_run_once_whatever_its_rows_say(rows, out, night, tmp_path):
    for words in (('a', 'b', 'c', 'd', 'moved'), ('a+', 'b+', 'moved', 'e'), ('a', 'e', 'moved')):
        night(items(*words), rows=rows, out=out)
        shutil.rmtree(tmp_path / 'storage')
    assert seen(tmp_path / out) == ['a', 'a+', 'b', 'b+', 'c', 'd', 'e', 'moved']
    assert [count for url, count in Counter(visits(tmp_path)).items() if 'moved' not in url] == [1] * 7


@pytest.mark.parametrize(('at', 'out'), [('0', 'rows.csv'), ('time.time()', 'rows.jsonl')])
@pytest.mark.parametrize('fault', ['sys.exit(1)', "show({'#error': True}); break"])
def test_an_item_that_was_cut_off_gets_the_rest_of_its_rows(fault, at, out, flags, cli, tmp_path):
    (tmp_path / 'worker.py').write_text(f"""
import json, os, sys, time
for url in sys.stdin.read().split():
    show = lambda row: print(json.dumps(row | {{'url': url}}), flush=True)
    for page in '123':
        if url[-1] + page == 'b3' and not os.path.exists('mended'):
            {fault}
        show({{'seen': f'({{url[-1]}}{{page}})', 'at': {at}}})
""")
    command = *flags(items('a', 'b', 'c'), out=out), '--skip-done', '--workers', 1, '--max-retries', 0
    assert cli(*command).stdout.split()[0] == 'Incomplete:'
    (tmp_path / 'mended').touch()
    assert 'run again' in said('Renewed', cli(*command).stdout)
    assert seen(tmp_path / out) == [item + page for item in 'abc' for page in '123']


@pytest.mark.parametrize('out', ['rows.csv', 'rows.jsonl'])
def test_a_new_product_on_a_known_page_gets_its_row_and_a_changed_line_does_not(out, night, tmp_path):
    a, b = items('a', 'b')
    for lines in ([f'1,{a}', f'2,{b}'], [f'3,{a}', f'1,{a}', f'4,{b}']):
        (tmp_path / 'products.csv').write_text('\n'.join(['sku,url', *lines]))
        night([a], '--urls', 'products.csv', '--attach-item-as', 'item', out=out)
    skus = [text_at(row, 'item.userData.sku', 'item') for row in read_rows(tmp_path / out)]
    assert sorted(filter(None, skus)) == ['1', '2', '3']


def test_new_search_terms_are_run_and_old_ones_are_known_in_a_csv(night, tmp_path):
    for terms in (['true', '[2024]', 'shoes', 'hats'], ['socks']):
        night(terms, '--plain-items', rows='term', out='rows.csv')
    with (tmp_path / 'rows.csv').open('a') as file:
        file.write('"by hand","(by hand)"\n')
    night(['true', '[2024]', 'by hand', 'coats'], '--plain-items', rows='term', out='rows.csv')
    assert sorted(visits(tmp_path)) == ['[2024]', 'coats', 'hats', 'shoes', 'socks', 'true']


@pytest.mark.parametrize('rows', ['named', 'nameless'])
def test_a_redo_adds_its_rows_once_though_a_twin_has_a_row(rows, cli, shell, flags, tmp_path):
    done = cli(*flags([*items('b', 'c', 'moved'), 'http://shop.test/a', 'http://www.shop.test/a'], rows), *ONE_BY_ONE)
    (tmp_path / 'mended').touch()
    assert [shell(said('Redo', done.stdout)).returncode for _ in range(2)] == [0, 0]
    assert seen(tmp_path / 'rows.jsonl') == ['a', 'a', 'b', 'c', 'moved']

    with (tmp_path / 'rows.jsonl').open('a') as file:
        file.write('{"seen": "(by hand)"}\n')
    assert shell(said('Redo', done.stdout)).returncode == 0
    assert seen(tmp_path / 'rows.jsonl') == ['a', 'a', 'b', 'by hand', 'c', 'moved']


@pytest.mark.parametrize('change', ['deleted', 'edited', 'restored', 'moved alone'])
def test_the_index_never_stands_in_for_rows_that_are_gone(change, night, tmp_path):
    path, words = tmp_path / 'rows.jsonl', ['a', 'b', 'c', 'd', 'e', 'moved']
    night(items('a', 'b', 'c', 'd', 'moved'))
    backup = path.read_text()
    night(items(*words))
    if change == 'deleted':
        path.unlink()
    elif change == 'edited':
        path.write_text(''.join(line for line in path.read_text().splitlines(keepends=True) if '(b)' not in line))
    elif change == 'restored':
        path.write_text(backup)
    else:
        path = path.rename(tmp_path / 'other.jsonl')
    night(items(*words), out=path.name)
    assert seen(path) == words


def test_lost_rows_that_name_no_item_leave_the_result_not_fully_checked(night, tmp_path):
    night(items('a', 'b'), rows='nameless')
    (tmp_path / 'rows.jsonl').write_text('{"seen": "(a)"}\n')
    for words in ('abc', 'abcd'):
        assert re.search(
            'Not fully checked: .* has lost 1 row from unknown items', night(items(*words), rows='nameless').stdout
        )
    assert (len(visits(tmp_path)), seen(tmp_path / 'rows.jsonl')) == (4, ['a', 'c', 'd'])


def test_an_item_without_a_row_is_not_taken_for_done_in_a_job_too_small_to_match(night, cli, flags, tmp_path):
    night(items('a', 'b', 'c', 'd'))
    _, _, command, *rest = flags(items('e', 'f'))
    cli('run', '--command', f'grep -v /f | {command}', *rest, '--skip-done')
    night(items('e', 'f'))
    assert seen(tmp_path / 'rows.jsonl') == list('abcdef')


def test_a_second_job_waits_for_the_file_and_then_sees_what_the_first_added(held, spawn, flags, tmp_path):
    first = held(*flags(items('a', 'slow')), '--skip-done')
    second, third = (spawn(*flags(items('a', 'slow', word)), '--skip-done', '--storage', word) for word in 'bc')
    assert ['Another job is writing rows.jsonl' in each.stderr.readline() for each in (second, third)] == [True] * 2
    third.send_signal(signal.SIGINT)
    assert third.wait(60) == 1
    (tmp_path / 'hold').unlink()
    assert (first.wait(60), second.wait(60)) == (0, 0)
    assert (seen(tmp_path / 'rows.jsonl'), len(visits(tmp_path))) == (['a', 'b', 'slow'], 3)
    assert not list(tmp_path.glob('.*'))


@pytest.mark.parametrize('rows', ['named', 'nameless'])
@pytest.mark.parametrize('how', [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_job_that_another_has_overtaken_adds_only_the_rest(rows, how, held, night, cli, flags, tmp_path):
    command = *flags(items('a', 'b', 'c', 'slow', 'moved', 'z'), rows), '--skip-done', *ONE_BY_ONE
    process = held(*command)
    process.send_signal(how)
    process.communicate(timeout=60)
    (tmp_path / 'hold').unlink()
    night(items('a', 'b', 'c', 'slow', 'moved'), rows=rows)
    assert cli(*command).returncode == 0
    assert seen(tmp_path / 'rows.jsonl') == ['a', 'b', 'c', 'moved', 'slow', 'z']


@pytest.mark.parametrize('problem', ['damaged', 'newer'])
def test_an_index_that_cannot_be_read_is_named_before_any_start(problem, cli, flags, tmp_path):
    with closing(sqlite3.connect(index := tmp_path / 'rows.jsonl.spawn-workers')) as database:
        database.execute('PRAGMA user_version = 4')
    if problem == 'damaged':
        index.write_text('x' * 200)
    errors = cli(*flags(items('a')), '--skip-done').stderr
    assert (index.name in errors, problem in errors, visits(tmp_path)) == (True, True, [])


def test_a_cell_that_no_sheet_holds_is_cut_and_can_be_exported_whole(cli, flags, tmp_path):
    done = cli(*flags(items('a', 'b', 'c', 'd'), out='rows.xlsx'), env={'PAD': '40000'})
    assert (done.returncode, seen(tmp_path / 'rows.xlsx')) == (0, list('abcd')) and '(pad)' in said('Cut', done.stdout)
    assert cli('export', job_folder(tmp_path), 'rows.csv').returncode == 0
    assert [(row['seen'], len(row['pad'])) for row in read_rows(tmp_path / 'rows.csv')] == [
        (f'({each})', 40000) for each in 'abcd'
    ]


ACTOR = """
import asyncio
from apify import Actor

async def main():
    async with Actor:
        for item in (await Actor.get_input())['startUrls']:
            await Actor.push_data({'url': item['url'], 'pad': 'x' * 250_000})

asyncio.run(main())
"""


@pytest.mark.parametrize('worker', ['command', 'actor'])
def test_a_finished_jobs_folder_holds_its_rows_once(worker, cli, flags, tmp_path):
    command = flags(items(*range(40)))
    if worker == 'actor':
        (tmp_path / 'actor').mkdir()
        (tmp_path / 'actor/main.py').write_text(ACTOR)
        command = 'run', '--worker', './actor', '--items-field', 'startUrls', *command[3:]
    cli(*command, env={'PAD': '250000'})
    sizes = [path.stat().st_size for path in job_folder(tmp_path).rglob('*')]
    assert 10**7 < max(sizes) < sum(sizes) < 1.1 * 10**7


async def test_a_job_stays_in_the_folder_in_which_it_was_started(flags, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / 'elsewhere').mkdir()
    _, _, command, _, urls, *_ = flags(items('a'))
    job = asyncio.create_task(spawn_workers.run_async(command=command, urls=urls, out='rows.jsonl'))
    await asyncio.sleep(0)
    monkeypatch.chdir('elsewhere')
    assert (await job).folder.is_relative_to(tmp_path / 'storage')
    assert (seen(tmp_path / 'rows.jsonl'), list(Path().iterdir())) == (['a'], [])
