"""What becomes of each item of a run, and what the reasons of workers have in common."""

import pytest
from support.stores import new_state

from spawn_workers.ranges.core import reasons
from spawn_workers.ranges.core.evidence import CrawlerTotals, Ending, Evidence, MatchStats
from spawn_workers.ranges.core.outcomes.silence import classify_early_end
from spawn_workers.ranges.core.rules import Rules
from spawn_workers.ranges.core.scheduler import Scheduler
from spawn_workers.runner.errors import status_in

EVIDENCE_BY_LETTER = {
    'r': Evidence.HAS_ROW,
    '.': Evidence.SILENT,
    'x': Evidence.GAVE_UP,
    'g': Evidence.GONE,
    '_': Evidence.BLANK,
}
LETTERS = {  # By an item's state, whether it waits for a retry, and how many tries it has used up.
    ('done', None, 0): 'F',
    ('unchecked', None, 0): '?',
    ('waiting', 'retry', 1): 'M',
    ('waiting', None, 1): 'R',
    ('failed', None, 0): 'G',
    ('waiting', None, 0): 'U',
    ('waiting', 'retry', 0): 'D',
    ('blank', None, 0): '_',
}


def stats(letters, **more):
    return MatchStats(bytes(EVIDENCE_BY_LETTER[each] for each in letters), **more)


def letters_after_success(matches, totals):
    state = new_state(len(matches.evidence), max_retries=1)
    core = Scheduler(state, Rules(worker_count=1, exactly_once=True, max_retries=1), now=0)
    [range_] = core.decide(0).starts
    range_.attempt.dataset_id = 'dataset'
    core.start(range_.attempt, 'run')
    core.end(range_, Ending('SUCCEEDED', 1, totals=totals, is_whole=True), 1)
    core.deliver(core.state.deliveries['run'], matches, 1)
    store = core.state.store
    cut = [bool(entry.error and entry.error.kind == 'cut_off') for entry in map(store.reader.entry, range_.ids)]
    rows = store.select('state, queue, failed_attempts')
    return ''.join('C' if is_cut else LETTERS[row] for row, is_cut in zip(rows, cut, strict=True))


@pytest.mark.parametrize(
    ('matches', 'totals', 'letters'),
    [
        pytest.param(stats('r.xg_r'), CrawlerTotals(5), 'FMMG_F', id='only a 404 is final'),
        pytest.param(stats('r.r.', unmatched_rows=2), CrawlerTotals(), 'F?F?', id='unmatched rows explain the gaps'),
        pytest.param(stats('r.r..', unmatched_rows=2), CrawlerTotals(), 'FRFRR', id='too few unmatched rows'),
        pytest.param(stats('..x.', unmatched_rows=3, nameless=3), CrawlerTotals(), '??G?', id='rows name nothing'),
        pytest.param(stats('rrr...'), CrawlerTotals(3, limit='pages'), 'FFFUUU', id='a page limit'),
        pytest.param(
            stats('rrr', unmatched_rows=5), CrawlerTotals(8, 0, 20, 'pages'), 'CCC', id='a page limit among links'
        ),
        pytest.param(
            stats('r' * 9 + '.' * 9), CrawlerTotals(), 'F' * 9 + 'D' * 9, id='a tail that a filter could leave'
        ),
        pytest.param(stats('r' * 9 + '.' * 9), CrawlerTotals(18), 'F' * 9 + 'M' * 9, id='a tail that was reached'),
        pytest.param(
            stats('r' * 9 + '.' * 9, unmatched_rows=1, nameless=1, late_unmatched_rows=1),
            CrawlerTotals(),
            'F' * 9 + 'D' * 9,
            id='a last row of statistics',
        ),
    ],
)
def test_a_run_that_succeeded(matches, totals, letters):
    assert letters_after_success(matches, totals) == letters


@pytest.mark.parametrize(
    ('has_crashed', 'suspects', 'unreached'), [(False, [], [1, *range(4, 11)]), (True, [1, 6, 7, 8], [9, 10])]
)
def test_the_items_behind_the_last_rows_of_a_run_that_ended_early_are_not_finished(has_crashed, suspects, unreached):
    end = classify_early_end(stats('r.rxrr.....', last=(4, 5)), has_crashed=has_crashed)
    assert list(map(list, end)) == [[0, 2], suspects, unreached]


@pytest.mark.parametrize(
    ('reason', 'status'),
    [
        ('HTTP Error 403: Forbidden', 403),
        ('Request blocked - received 429 status code.', 429),
        ('404 Client Error: Not Found for url: …', 404),
        ("Server error '503 Service Unavailable' for url '…'", 503),
        ('Ignoring response <410 …>', 410),
        ('450 products expected', None),
        ('took 500 ms', None),
        ('no price on /p/404', None),
    ],
)
def test_a_status_is_told_from_other_numbers(reason, status):
    assert status_in(reason) == status


@pytest.mark.parametrize(
    'template',
    [
        (
            "HTTPConnectionPool(host='shop{n}.test', port=80{n}): Max retries exceeded with url: /p/{n}?x=1 "
            "(Caused by NewConnectionError('<HTTPConnection object at 0x7f{n}a0>: Connection refused'))"
        ),
        'connect ECONNREFUSED 10.0.0.{n}:80{n}',
        "Connect call failed ('10.0.0.{n}', 80{n})",
    ],
)
def test_causes_are_grouped_without_their_paths_ports_and_addresses(template):
    assert len({reasons.cause_of(template.format(n=n)) for n in range(10, 60)}) == 1
