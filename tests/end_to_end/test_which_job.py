"""Which commands go on with a stopped job, and what a resumed one says."""

import enum
import logging
import os
import re
import time
from argparse import Namespace
from datetime import timedelta

import pandas as pd
import pytest
from function_jobs import function_job, rows_so_far, stop
from support.results import job_folder, rows_in
from support.waiting import wait_until

from spawn_workers.local_job.workers.runner_worker import function_object

CODE = "def f(item): item[-1] == 'z' and wait_for('go'); return {'day': open('day').read()}"


@pytest.fixture
def stopped(spawn, tmp_path):
    """Runs a job on Monday until it has one row, and returns its arguments on Tuesday."""

    def run(*flags):
        job = *function_job(tmp_path, CODE, ['http://127.0.0.1/a', 'http://127.0.0.1/z']), *flags
        job = job if '--urls' not in flags else tuple(each for at, each in enumerate(job) if at not in (3, 4))
        (tmp_path / 'day').write_text('monday')
        process = spawn(*job)
        wait_until(lambda: rows_so_far(tmp_path))
        stop(process)
        (tmp_path / 'day').write_text('tuesday')
        (tmp_path / 'go').touch()
        return job

    return run


def days(path):
    return [row['day'] for row in rows_in(path)]


@pytest.mark.parametrize('flags', [('--out', 'other.jsonl'), ('--param', 'language=de'), ('--fresh',)])
def test_another_file_other_parameters_or_fresh_make_another_job(flags, stopped, cli, tmp_path):
    cli(*stopped(), *flags)
    assert days(tmp_path / (flags[1] if flags[0] == '--out' else 'out.jsonl')) == ['tuesday'] * 2


def test_a_job_that_fresh_has_replaced_does_not_come_back(stopped, cli, tmp_path):
    cli(*(job := stopped()), '--fresh')
    cli(*job)
    assert days(tmp_path / 'out.jsonl') == ['tuesday'] * 2


@pytest.mark.parametrize(('paths', 'wanted'), [('za', ['monday', 'tuesday']), ('azb', ['tuesday'] * 3)])
def test_a_changed_list_behind_a_link_makes_another_job(paths, wanted, stopped, cli, site, tmp_path):
    def serve(paths):
        site.files[site.title(link)] = '\n'.join(f'http://127.0.0.1/{each}' for each in paths).encode()

    [link] = site.urls(1)
    serve('az')
    job = stopped('--urls', link)
    serve(paths)
    cli(*job)
    assert days(tmp_path / 'out.jsonl') == wanted


def test_a_resumed_job_tells_of_its_earlier_rows_and_leaves_out_the_pause(stopped, cli, record, tmp_path):
    job, hour_ago = stopped(), time.time() - 3600
    for path in (job_folder(tmp_path) / 'state').iterdir():
        os.utime(path, (hour_ago, hour_ago))
    assert re.search(r'1 row is from earlier, up to [\d.]+ s old', cli(*job).stdout)
    assert record('SUMMARY')['time']['secs'] == 0  # Its pause seems longer than its whole life.


@pytest.mark.parametrize(
    'wrap',
    [
        lambda text: {text},
        lambda text: text.encode(),
        lambda text: Namespace(language=text),
        lambda text: enum.Enum('Language', ['de', 'en'])[text],
        lambda text: type('Config', (), {'language': text, '__module__': '__main__'}),
        re.compile,
        lambda text: timedelta(days=ord(text[0])),
        lambda text: pd.DataFrame({'language': [text]}),
    ],
)
def test_other_values_in_a_closure_make_another_worker(wrap, tmp_path):
    def identity(language):
        value, logger = wrap(language), logging.getLogger('shop')
        logging.getLogger(f'shop.{time.time()}')
        return function_object(lambda url: (value, logger), None, tmp_path).identity

    assert identity('de') == identity('de') != identity('en')
