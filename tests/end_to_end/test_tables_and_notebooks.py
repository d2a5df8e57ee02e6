"""The Python API with pandas, Polars and a notebook."""

import functools
import sys
from datetime import date

import pandas as pd
import polars as pl
import pytest
from support.results import items, rows_in

import spawn_workers

A, B, C, FOUND = items('a', 'b', 'c', 'found')


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def records(table):
    return table.astype(object).where(table.notna(), None).to_dict('records')


@pytest.mark.parametrize('library', [pd, pl])
def test_a_table_comes_back_in_its_order_with_its_own_columns(library):
    def scrape(url, context):
        if url == B:
            context.fail('delisted')
        context.follow(FOUND)
        return [{'cost': k, 'saw': context.user_data.get('day')} for k in range(1 + (url == A))]

    days = [date(2026, 1, 5), None, None, None]
    table = library.DataFrame({'cost': [1.5, None, 2.0, 3.0], 'link': [A, B, None, C], 'day': days})
    got = records(spawn_workers.run(worker=scrape, urls=table, workers=1).to_pandas())
    assert [list(row.values()) for row in got] == [
        [1.5, A, days[0], 0, '2026-01-05', None],
        [1.5, A, days[0], 1, '2026-01-05', None],
        [None, B, None, None, None, got[2]['error']],
        [2, None, None, None, None, 'the URL is missing'],
        [3, C, None, 0, None, None],
        [None, FOUND, None, 0, None, None],
    ]
    assert list(got[0]) == ['cost', 'link', 'day', 'cost_scraped', 'saw', 'error']
    assert got[2]['error'].startswith('delisted')


@pytest.mark.parametrize(
    ('urls', 'column'),
    [
        (pd.Series([A, None, B], index=[7, 8, 9], name='page'), 'page'),
        (pl.Series([A, B]), 'url'),
        (pd.DataFrame({'page': [A, B], 'at': pd.to_datetime(['2026-01-05', None])}).set_index('page'), 'page'),
        (pl.LazyFrame({'page': [A, B]}), 'page'),
        (pd.Index([A, float('nan'), B]), 'url'),
        ([{'url': A, 'n': pd.NA}, {'url': B, 'n': float('nan')}], 'url'),
    ],
    ids=['pandas column', 'Polars column', 'URLs as the index', 'lazy', 'index', 'records'],
)
def test_the_kinds_of_list(urls, column):
    table = spawn_workers.run(worker=lambda url: {'url': url, 'last': url[-1]}, urls=urls).to_pandas()
    assert (list(table[column]), list(table['last']), 'input' in table) == ([A, B], ['a', 'b'], False)


@pytest.mark.parametrize('library', [pd, pl])
def test_further_pages_stand_beside_their_item_and_long_numbers_stay_exact(library):
    def scrape(url, context):
        if url == A and 'page' not in context.user_data:
            context.next_page(page=2), context.follow(FOUND)
        return {'id': 2**60 + 1} if url == A else {}

    table = library.DataFrame({'url': [A, B], 'sku': [2**60 + 3, 5]})
    got = records(spawn_workers.run(worker=scrape, urls=table).to_pandas())
    first = (A, 2**60 + 3, 2**60 + 1)
    assert [(row['url'], row['sku'], row['id']) for row in got] == [first, first, (B, 5, None), (FOUND, None, None)]


def test_a_new_empty_cell_makes_no_new_items_of_the_others(tmp_path):
    for table in ({'url': [A, A], 'n': [1, 2]}, {'url': [A, A, B], 'n': [1, 2, None]}):
        spawn_workers.run(worker=lambda url, row: row, urls=pd.DataFrame(table), out='rows.jsonl', skip_done=True)
    assert len(rows_in(tmp_path / 'rows.jsonl')) == 3


def test_rows_of_a_command_are_joined_by_the_field_that_names_their_item():
    command = f"""{sys.executable} -c 'import json, sys
for url in reversed(sys.stdin.read().split()): url[-1] == "b" or print(json.dumps({{"url": url, "n": 1}}))'"""
    table = pd.DataFrame({'url': [A, B, C], 'sku': ['1', '2', '3']})
    got = records(spawn_workers.run(command=command, urls=table, workers=1, max_retries=0).to_pandas())
    assert [(row['sku'], row['n'], bool(row['error'])) for row in got] == [
        ('1', 1, False),
        ('2', None, True),
        ('3', 1, False),
    ]


def test_a_setup_params_a_limit_and_a_cached_helper_reach_the_function():
    @functools.lru_cache(maxsize=7)
    def count(n):
        return n and count(n - 1) + 1

    def setup():
        yield 'browser'

    def scrape(url, context):
        return {'got': [context.resource, context.params, count(3), count.cache_info().maxsize]}

    result = spawn_workers.run(worker=scrape, setup=setup, params={'day': date(2026, 1, 5)}, urls=[A, B], limit=1)
    assert list(result.rows()) == [{'input': A, 'got': ['browser', {'day': '2026-01-05'}, 3, 7]}]


def test_a_parameter_that_json_cannot_hold_is_refused():
    with pytest.raises(spawn_workers.JobError, match=r'params must be a dict.*type object'):
        spawn_workers.run(worker=len, params={'client': object()}, urls=[A])


@pytest.mark.external
def test_a_notebook_shows_a_bar_over_the_items(tmp_path):
    from jupyter_client.manager import run_kernel  # noqa: PLC0415 - slow to import

    cell = f"""
import functools, time, spawn_workers
@functools.cache
def pause(): return 0.3
spawn_workers.run(worker=lambda url: time.sleep(pause()) or {{}}, urls={items(*range(8))}, workers=1)
"""
    messages = []
    with run_kernel(cwd=tmp_path, env={'IPYTHONDIR': str(tmp_path)}) as kernel:
        reply = kernel.execute_interactive(cell, output_hook=messages.append, timeout=120)
    bars = [each['content']['data']['text/html'] for each in messages if 'display_data' in each['msg_type']]
    assert reply['content']['status'] == 'ok'
    assert bars[-1].startswith('<progress value="8" max="8"') and 'Complete' in bars[-1]
    assert any('max="8"' in bar and 'value="8"' not in bar for bar in bars)
