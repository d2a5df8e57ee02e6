"""Rates and limits on hosts, by the calls that a function saw."""

import signal
from collections import Counter
from urllib.parse import urlsplit

import pytest
from function_jobs import called, calls, delivered, function_job, rows_so_far, stop
from support.waiting import wait_until

PER_HOST = '--max-requests-per-minute-per-host'
NOTING = 'def f(url): return note(url) or {}'


def assert_paced(seen, gap_secs):
    """A busy machine can delay a call and so shorten the next gap. It cannot bring one closer to the first call."""
    after_first = [call.at - seen[0].at for call in seen[1:]]
    assert all(secs >= number * gap_secs - 0.05 for number, secs in enumerate(after_first, 1)), after_first


@pytest.mark.parametrize('flag', [PER_HOST, '--max-requests-per-minute'])
def test_a_rate_holds_for_links_and_retries(flag, cli, tmp_path):
    code = """
        def f(url):
            note(url)
            if url[-1] in '012' and is_first_call(url):
                raise OSError('reset')
            return {'#follow': [f'http://shop.test/{number}' for number in range(8)], 'title': url}
    """
    cli(*function_job(tmp_path, code, ['http://shop.test/']), flag, 300, '--concurrency', 4, '--max-retries', 1)
    assert (len(delivered(tmp_path)), len(calls(tmp_path))) == (9, 12)
    assert_paced(calls(tmp_path), 0.2)


@pytest.mark.parametrize('how', [signal.SIGINT, signal.SIGKILL], ids=['stopped', 'killed'])
def test_a_rate_holds_when_a_job_is_resumed(how, spawn, tmp_path):
    job = *function_job(tmp_path, NOTING, [f'http://shop.test/{n}' for n in range(50)]), PER_HOST, 15, '--workers', 1
    process = spawn(*job)
    wait_until(lambda: rows_so_far(tmp_path))
    stop(process, how)
    count, process = len(calls(tmp_path)), spawn(*job)
    wait_until(lambda: len(calls(tmp_path)) > count)
    assert_paced(calls(tmp_path), 4)


def test_each_of_many_small_hosts_gets_its_own_rate(spawn, tmp_path):
    hosts = [f'shop-{number}.test' for number in range(700)]
    urls = [f'http://{host}/{page}' for host in hosts for page in range(3)]
    process = spawn(*function_job(tmp_path, NOTING, urls), PER_HOST, 1)
    wait_until(lambda: len(calls(tmp_path)) >= len(hosts))
    stop(process)
    assert Counter(urlsplit(url).hostname for url in called(tmp_path)) == dict.fromkeys(hosts, 1)


def test_a_name_and_its_punycode_are_one_host(cli, tmp_path):
    urls = [f'http://{host}/{n}' for n, host in enumerate(['bücher.test', 'xn--bcher-kva.test', 'www.BÜCHER.test'] * 2)]
    cli(*function_job(tmp_path, NOTING, urls), PER_HOST, 200, '--workers', 1)
    assert len(calls(tmp_path)) == 6
    assert_paced(calls(tmp_path), 0.3)


def test_only_so_many_workers_are_on_a_host_at_once(cli, tmp_path):
    code = """
        def f(url):
            note(url)
            while len({json.loads(line)[2] for line in open('calls.jsonl') if line.endswith('\\n')}) < 2:
                time.sleep(0.02)
            time.sleep(0.05)
            note(url)
            return {}
    """
    urls = [f'http://{host}.test/{number}' for host in 'ab' for number in range(20)]
    options = '--workers', 3, '--concurrency', 2, '--max-workers-per-host', 1
    cli(*function_job(tmp_path, code, urls), *options)
    assert delivered(tmp_path) == sorted(urls)
    in_progress = {}
    for url, _, pid in calls(tmp_path):
        if not in_progress.pop(url, None):
            in_progress[url] = pid
        host = urlsplit(url).hostname
        assert len({pid for each, pid in in_progress.items() if urlsplit(each).hostname == host}) <= 1
