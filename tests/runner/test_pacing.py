"""The runner's pacing, on a clock of the test's own."""

import itertools
import time
from collections import Counter
from datetime import timedelta
from email.utils import formatdate
from types import SimpleNamespace

import pytest

from spawn_workers.core.reasons import is_final
from spawn_workers.runner.backlog import Backlog
from spawn_workers.runner.errors import error_of
from spawn_workers.runner.host_names import host_of
from spawn_workers.runner.throttling import HostThrottle

START = 1e9


def crawl(runs, answer=lambda url, secs: None, step=0.01):
    """Return each request's time and URL, and the items given up. `answer` gives a pause to refuse."""
    requests, given_up, backlogs = [], {}, []
    for urls, given in runs:
        items = [(place, b'{"url":"%s"}' % url.encode()) for place, url in enumerate(urls)]
        give_up = lambda item, reason, urls=urls: given_up.update({urls[item[0]]: reason})  # noqa: E731
        backlogs.append((urls, Backlog(items, HostThrottle(given), 'url', give_up)))
    for tick in itertools.takewhile(lambda _: not all(each.is_empty for _, each in backlogs), itertools.count()):
        now = START + tick * step
        for urls, backlog in backlogs:
            for item in backlog.take(4, now):
                requests.append((tick * step, urls[item[0]]))
                if (pause := answer(urls[item[0]], tick * step)) is None:
                    backlog.note_served(iter([item[0]]), now + step / 2)
                else:
                    backlog.note_refusal(item, pause, 'status 429', now + step / 2)
    return requests, given_up


def pages(host, count, first=0):
    return [f'http://{host}/{number}' for number in range(first, first + count)]


def times(requests, host):
    return [secs for secs, url in requests if host_of(url) == host]


def test_runs_keep_a_hosts_rate_together_and_a_slow_host_holds_up_no_other():
    given = {'maxRequestsPerMinutePerHost': 120, 'turnsInRound': 4}
    shares = (([0], 20), ([1], 20), ([2, 3], 40))
    requests, _ = crawl([(pages('big', n) + pages('small', 2), given | {'turns': turns}) for turns, n in shares])
    gaps = [later - earlier for earlier, later in itertools.pairwise(times(requests, 'big'))]
    assert min(gaps) > 0.24 and max(times(requests, 'big')) < 41
    assert max(times(requests, 'small')) < 4.1


def test_a_runs_own_rate_is_evenly_spaced():
    requests, _ = crawl([(pages('a', 10) + pages('b', 10), {'maxRequestsPerMinute': 60})])
    assert [round(secs) for secs, _ in requests] == list(range(20))


def test_a_host_is_left_alone_for_as_long_as_it_asks_and_then_speeds_up_again():
    requests, given_up = crawl([(pages('a', 3000) + pages('b', 8), {})], lambda url, secs: 20 if secs == 0 else None)
    own = times(requests, 'a')
    assert not given_up and max(times(requests, 'b')) < 1
    assert own[4] >= 20 and own[6] - own[5] > 0.2 and own[-1] < 60


def test_a_limit_is_found_with_few_refusals():
    served = []

    def answer(url, secs):
        return 1 if len(served) >= 5 and served[-5] > secs - 1 else served.append(secs)

    requests, given_up = crawl([(pages('a', 150, 150 * run), {}) for run in range(4)], answer)
    assert (len(served), given_up) == (600, {})
    assert len(requests) < 800 and served[-1] < 170


@pytest.mark.parametrize('asked', [0, 1, 3600])
def test_a_host_that_never_relents_is_given_up_after_few_requests(asked):
    requests, given_up = crawl([(pages('a', 500), {'maxOutageSecs': 600})], lambda url, secs: asked, step=0.25)
    assert len(given_up) == 500 and all(map(is_final, given_up.values()))
    assert len(requests) < 25
    assert requests[-1][0] == pytest.approx(600 if asked < 600 else 0, abs=1)


def test_an_item_that_is_always_refused_is_given_up_alone():
    requests, given_up = crawl([(pages('a', 100), {})], lambda url, secs: 0 if url.endswith('/7') else None)
    assert list(given_up) == ['http://a/7'] and is_final(given_up['http://a/7'])
    assert len(requests) <= 111 and requests[-1][0] < 30


def test_a_stretch_of_items_that_are_always_refused_does_not_give_their_host_up():
    bad = pages('a', 60, 50)
    _, given_up = crawl([(pages('a', 410), {'maxOutageSecs': 100})], lambda url, secs: 0 if url in bad else None, 0.05)
    assert given_up.keys() >= set(bad) and len(given_up) < 70  # A few neighbours may never be reached.


@pytest.mark.parametrize('place', [3, 6, 7])
def test_a_refused_item_among_a_hosts_last_does_not_wait_for_a_whole_outage(place):
    requests, given_up = crawl([(pages('a', 8), {})], lambda url, secs: 0 if url.endswith(f'/{place}') else None)
    assert len(given_up) == 1 and requests[-1][0] < 45


def test_a_quota_for_each_minute_loses_no_item():
    minutes = Counter()

    def answer(url, secs):
        return 0 if minutes[secs // 60] >= 50 else minutes.update([secs // 60])

    _, given_up = crawl([(pages('a', 150, 150 * run), {}) for run in range(2)], answer, 0.05)
    assert (minutes.total(), given_up) == (300, {})


def raised(**attributes):
    error = OSError()
    vars(error).update(attributes)
    return error


@pytest.mark.parametrize(
    ('error', 'secs'),
    [
        (raised(response=SimpleNamespace(status_code=429, headers={'Retry-After': '7'})), 7),
        (raised(status=503, headers=None), 0),
        (raised(code=429, headers={'Retry-After': 'soon'}), 0),
        (raised(retry_after=timedelta(minutes=1)), 60),
        (raised(status=404, headers={'Retry-After': '7'}), None),
        (SystemExit(429), None),
    ],
)
def test_a_pause_is_read_from_an_exception(error, secs):
    assert error_of(error).retry_after == secs


def test_a_date_is_read_through_a_wrapping_exception():
    error = RuntimeError()
    error.__cause__ = raised(code=503, headers={'Retry-After': formatdate(time.time() + 1000, usegmt=True)})
    assert error_of(error).retry_after == pytest.approx(1000, abs=60)


def test_a_host_has_no_port_user_or_www():
    assert {*map(host_of, ['https://me:p@WWW.Shop.test:8443/a?b=//c', 'http://shop.test?x', 'http://shop.test.'])} == {
        'shop.test'
    }
