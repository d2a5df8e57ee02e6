"""Verdicts on real processes that know nothing of spawn-workers."""

import json
import os
import shutil
from pathlib import Path

import pytest

pytestmark = pytest.mark.external

WORKERS = Path(__file__).parents[1] / 'memory/workers'


def verdict(cli, record, worker, urls_file, worker_input, *flags):
    options = '--worker-options', '{"memoryMbytes": 4096}', '--worker-input', json.dumps(worker_input)
    flags = '--workers', 1, '--split-strategy', 'even', '--memory-sample-secs', 0.4, *flags
    done = cli('run', '--worker', WORKERS / worker, '--urls', urls_file, *options, *flags)
    assert done.returncode == 0, done.stderr
    found = record('SUMMARY')['memory']['verdict']
    assert ('Memory leak' in done.stdout) == (found == 'leak')
    return found


@pytest.mark.parametrize('mode', ['shared', 'exactlyOnce'])
def test_a_leaking_crawlee_worker_is_found(mode, cli, record, url_file, site):
    urls = url_file([f'{url}?delay=0.1' for url in site.urls(500)])
    assert verdict(cli, record, 'parsel', urls, {'leakKb': 2000}, '--output-mode', mode) == 'leak'


def test_a_healthy_crawlee_worker_is_not_accused(cli, record, url_file, site):
    urls = url_file([f'{url}?delay=0.1' for url in site.urls(500)])
    assert verdict(cli, record, 'parsel', urls, {}) in ('stable', 'unknown')


@pytest.mark.parametrize(('leaks', 'pages'), [(False, 40), (True, 80)])
def test_a_browser_that_opens_is_no_leak_but_its_unclosed_tabs_are(leaks, pages, cli, record, url_file, site):
    if not shutil.which('chromium') and not os.environ.get('CI'):
        pytest.skip('Chromium is not installed.')
    found = verdict(cli, record, 'browser', url_file(site.urls(pages)), {'leakTabs': leaks})
    assert (found == 'leak') == leaks
    assert record('memory/MEMORY-REPORT-1')['peakMb'] > 250
