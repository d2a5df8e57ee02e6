"""What must hold after any job, whatever went wrong with it."""

import itertools
import json
import math
from collections import Counter

from spawn_workers.reports.progress import counts_in

from .platform import number_in
from .world import host_of, url_of


def check_start(job, run):
    given, live = job.given, [each for each in job.platform.live if not each.is_foreign]
    assert len(live) <= given['workerCount'], 'too many workers at once'
    assert len(run.items) <= (given['batchSize'] or math.inf), 'a range is larger than batchSize'
    assert run.options['build'] == '0.1.7', 'the build is not pinned'
    if most := given.get('maxWorkersPerHost'):
        holders = Counter(host for each in live for host in set(map(host_of, each.items)))
        assert max(holders.values(), default=0) <= most, 'a host has too many workers'
    if given.get('maxRequestsPerMinutePerHost'):
        for host in set(map(host_of, run.items)):
            shares = [each.input['maxRequestsPerMinutePerHost'] for each in live if host in map(host_of, each.items)]
            assert sum(shares) <= given['maxRequestsPerMinutePerHost'] + 1e-6, "the shares exceed a host's rate"
    if rate := given['maxRequestsPerMinute']:
        assert sum(each.input['maxRequestsPerMinute'] for each in live) <= rate, 'the shares exceed the rate'


def check_store(state):
    held = sorted(id_ for ids in state.busy() for id_ in ids)
    store, facts = state.store, state.store.facts
    assert held == list(store.in_states('running')), 'an item is in two places, or in none'
    counts = Counter(state for (state,) in store.select('state', 'id >= 0'))
    assert all(facts.count(name) == count for name, count in counts.items() if name != 'done_earlier')
    assert facts.retries == len(store.find("queue = 'retry'"))
    ready = state.chunks | state.scattered
    assert not ready - store.ready() and len(store.ready()) == len(ready) + state.new_links, 'an item waits unseen'


def check(job, total):
    platform, summary, given = job.platform, job.summary, job.given
    assert 'A fault in spawn-workers' not in summary['message'], summary['message']
    assert platform.record('SUMMARY')['status'] == summary['status'] != 'RUNNING'
    assert not job.left_alive, 'a run is left alive'
    vanished = sum(run.has_vanished for run in platform.workers())  # One can be gone before it is ever seen.
    unknown = len(platform.workers()) - summary['runs']['started']
    assert 0 <= unknown <= vanished, 'a run was started that the job does not know of'
    if 'before any worker' in summary['message']:
        return
    job.numbers = _check_links(job, total) if platform.worker.finds else range(total)
    items, listed, total = summary['items'], job.listed(), len(job.numbers)
    assert items['total'] == total == items['done'] + items['failed'] + items['waiting']
    assert len(set(listed)) == len(listed) == total - items['done']
    assert (summary['status'] == 'SUCCEEDED') <= (not listed)
    if platform.worker.receipts:
        _check_receipts(job)
    elif given['outputMode'] == 'exactlyOnce':
        _check_exactly_once(job)
    else:
        delivered = job.delivered()
        assert delivered.keys() | listed == set(job.numbers), 'an item is lost'
        warned = any('doubled' in warning for warning in summary['warnings'])
        # The job cannot warn of a run that was deleted before it ever saw it.
        assert warned or unknown or max(delivered.values(), default=1) == 1, 'an item is doubled without a warning'
    if given.get('requiredFields'):
        _check_rejected(job)
    _check_messages(job)
    _check_failures_are_deserved(job)
    _check_spending(job, total)


def _check_links(job, listed):
    """Each link of a delivered row is an item once, or is left out by a limit. Return the numbers of the items."""
    summary, given, finds = job.summary, job.given, job.platform.worker.finds
    rows = [
        row
        for state in ("state != 'limit'", "state = 'limit'")
        for (row,) in job.store.select('request', f'depth AND {state}')
    ]
    known = [*range(listed), *(number_in(row.decode()) for row in rows)]
    assert len(set(known)) == len(known), 'a link is stored twice'
    assert len(rows) == summary['itemsFound'] + summary['linksNotFollowed']
    assert {link for number in job.delivered() for link in finds(number)} <= set(known), 'a link is lost'
    assert not any(b'#follow' in row for row in job.platform.datasets[summary['outputDatasetId']].rows)
    numbers = known[: listed + summary['itemsFound']]
    assert {number for run in job.platform.workers() for number in run.items} <= set(numbers), 'a limit was passed'
    assert len(numbers) <= (given['maxTotalItems'] or math.inf)
    near = set(range(listed))
    for _ in range(given['maxDepth'] or len(known)):
        near |= {link for number in near for link in finds(number)}
    assert set(numbers) <= near, 'an item lies beyond maxDepth'
    if summary['isComplete'] and (job.platform.worker.receipts or job.platform.worker.row_every == 1):
        assert set(numbers) == near, 'a complete crawl lacks a page'
    return numbers


def _fail(job, number, problem):
    history = '\n'.join(job.history_of(number))
    raise AssertionError(f'{history}\nitem {number} {problem}')


def _in_short_runs(job):
    """The items of runs that may have been too short to show the matching field."""
    return {number for run in job.platform.workers() if len(run.items) < 4 for number in run.items}


def _check_exactly_once(job):
    platform, summary, worker, given = job.platform, job.summary, job.platform.worker, job.given
    rows = [json.loads(row) for row in platform.datasets[summary['outputDatasetId']].rows if b'"old"' not in row]
    assert summary['rows'] == len(rows)
    counts = Counter((row['n'], row.get('page', 0)) for row in rows if 'n' in row)
    listed, empty = set(job.listed()), set(job.without_rows())
    # An item that fails in a run of its own stays failed, although a held row of it is delivered.
    died_alone = {run.items[0] for run in platform.workers() if len(run.items) == 1 and run.status != 'SUCCEEDED'}
    too_short = _in_short_runs(job) if given.get('requireRows') else set()
    unaccounted = 0
    for number in job.numbers:
        copies = 1 + (number in worker.doubled and not given['uniqueBy'])
        got = [counts[number, page] for page in range(worker.pages + (number in worker.rare))]
        is_unmatched = number in worker.redirected | worker.nameless
        if max(got) > copies:
            _fail(job, number, 'is doubled')
        if min(got) == copies and number in listed - died_alone - too_short | empty and not is_unmatched:
            _fail(job, number, 'is both delivered and listed')
        if number not in listed | empty and sum(got) < copies * len(got):
            unaccounted += 1
            if unaccounted > summary['itemsUnchecked'] or summary['isComplete']:
                _fail(job, number, 'is delivered in part' if any(got) else 'is lost')
    _check_rows_kept(job, counts)
    assert summary['itemsWithoutRows'] in (None, len(empty))
    assert not given['uniqueBy'] or max(counts.values(), default=1) == 1, 'a row is doubled despite uniqueBy'
    assert all(row['item']['url'] == row['url'] for row in rows if 'item' in row), 'a row has another item attached'
    leftovers = {run.output.id for run in platform.workers() if not given['itemsField']} & platform.datasets.keys()
    is_calm = job.lives == 1 and not platform.refusal_rate and not platform.outage
    assert leftovers <= set(summary['keptDatasetIds']) or not (is_calm and worker.is_steady), 'a dataset is left'


def _check_receipts(job):
    """Nothing is inferred: each item has all its rows once, or has none and is listed."""
    platform, summary, worker, given = job.platform, job.summary, job.platform.worker, job.given
    rows = [json.loads(row) for row in platform.datasets[summary['outputDatasetId']].rows if b'"old"' not in row]
    assert summary['rows'] == len(rows)
    assert all('n' in row for row in rows), 'a receipt has reached the output'
    assert all(row['item']['url'] == url_of(row['n']) for row in rows if 'item' in row), 'a row has another item'
    counts, missing = Counter((row['n'], row.get('page', 0)) for row in rows), {*job.listed(), *job.without_rows()}
    assert max(counts.values(), default=1) == 1, 'a row is doubled'
    if _has_ended_before_any_receipt(job):
        return
    assert (summary['itemsUnchecked'], summary['itemsFromPartialRuns'], summary['heldRows']) == (0, 0, 0)
    assert summary['isComplete'] is not None
    for number in job.numbers:
        copies = int(number not in missing and number % worker.row_every == 0)
        if (got := [counts[number, page] for page in range(worker.pages)]) != [copies] * worker.pages:
            _fail(job, number, f'has {got} of its rows, and is {"" if number in missing else "not "}listed')
        if number % worker.row_every and given['requireRows'] and number not in missing and not worker.finds:
            _fail(job, number, 'has no row, although requireRows is set')
    # A probe's rows are dropped, and its item is run by a range of its own.
    finished = {n for run in platform.workers() if not run.has_vanished and len(run.items) > 1 for n, _ in run.keys}
    for number in finished & missing:
        _fail(job, number, 'has a receipt, but its rows were not delivered')


def _has_ended_before_any_receipt(job):
    """The job stopped or ended with rows, and with nothing to show that its worker gives receipts."""
    return any(
        each.state.stop or each is job.jobs[-1] for each in job.jobs if not each.state.capabilities.gives_receipts
    )


def _check_rows_kept(job, delivered):
    """Each row that a worker wrote is in the output, or its replacement is, or the summary says where it is."""
    summary, worker = job.summary, job.platform.worker
    runs = [run for run in job.platform.workers() if not run.has_vanished or run.output.id in summary['keptDatasetIds']]
    kept = {key for run in runs if run.output.id in summary['keptDatasetIds'] for key in run.keys}
    for number, page in {key for run in runs for key in run.keys} - delivered.keys():
        if (number, page) not in kept:
            _fail(job, number, f'has lost the row of its page {page}')
        is_named = worker.names and number not in worker.redirected | worker.nameless and number in job.numbers
        if is_named and summary['matchField']:
            _fail(job, number, 'has a row that names it, which was not delivered')


def _check_rejected(job):
    summary, datasets = job.summary, job.platform.datasets
    assert not any(b'"price":null' in row for row in datasets[summary['outputDatasetId']].rows), (
        'a bad row is delivered'
    )
    rejected = datasets[summary['rejectedRowsDatasetId']].rows if summary['rejectedRowsDatasetId'] else []
    assert len(rejected) == summary['rejectedRows']
    assert all(b'"price":9' not in row for row in rejected), 'a good row is set aside'


def _check_messages(job):
    summary = job.summary
    lead = {True: 'Complete', False: 'Incomplete', None: 'Not fully checked'}[summary['isComplete']]
    is_done_without_rows = job.platform.worker.receipts and summary['items']['done'] > len(
        set(job.without_rows()) - set(job.listed())
    )
    assert summary['message'].startswith(lead if summary['rows'] or is_done_without_rows else 'No rows')
    assert summary['isComplete'] is False or not (job.listed() or job.without_rows()), 'a known gap is not told'
    assert summary['matchField'] in (None, 'url'), 'a decoy was taken for the name'
    for counts in zip(*map(counts_in, job.messages), strict=True):
        assert list(counts) == sorted(counts), 'the count of items went down'
    counts = job.platform.done_counts
    assert counts == sorted(counts), 'the count of done items went down in the summary'


def _check_failures_are_deserved(job):
    """An item is given up only for a fault of its own, where the job has the means to tell."""
    platform, summary, worker, given = job.platform, job.summary, job.platform.worker, job.given
    if summary['stoppedBy'] or not worker.is_steady or any(run.has_vanished for run in platform.workers()):
        return
    is_too_slow = 8 * max(map(worker.profile.secs_of, job.numbers)) > (given['stallSecs'] or 180)
    if platform.outage or platform.worker_timeout_secs in (60, 100) or given['maxCostUsd'] or is_too_slow:
        return
    without_rows = {n for n in job.numbers if n % worker.row_every} | worker.dead | worker.redirected
    without_rows |= worker.nameless
    without_rows |= (
        worker.shaky if not (given['maxRetries'] and summary['matchField']) or len(without_rows) > 100 else set()
    )
    without_rows |= worker.shaky & _in_short_runs(job) if summary['itemsUnchecked'] else set()
    for number in set(job.without_rows()) - without_rows if not worker.page_limit else ():
        _fail(job, number, 'is listed without rows, although it gives some')
    if given['isolateFailures']:
        rowless = without_rows if given['requireRows'] else set()
        for number in (
            set(job.listed()) - set(job.without_rows()) - worker.poison - worker.hung - worker.bombs - rowless
        ):
            _fail(job, number, 'did not deserve to fail')


def _check_spending(job, total):
    platform, given, worker = job.platform, job.given, job.platform.worker
    assert platform.spent_usd() <= (given['maxCostUsd'] or math.inf) + 1e-6 * len(platform.runs), 'over budget'
    if per_minute := given['maxStartsPerMinute']:
        delays = [b.began - a.began for a, b in itertools.pairwise(platform.workers())]
        assert min(delays, default=math.inf) >= 60 / per_minute - platform.latency_secs or job.lives > 1, 'a burst'
    pieces = given['workerCount'] + total // min(given['batchSize'] or total, worker.page_limit or total)
    pieces += int(worker.pages * worker.profile.secs_until(total) / (platform.worker_timeout_secs or math.inf))
    pieces += total // 2 if worker.finds else 0  # Each round of links needs runs of its own.
    faults = len(worker.poison | worker.hung | worker.bombs) + bool(platform.outage)
    most = (4 * pieces + 12 + 30 * faults) * (1 + given['maxRetries']) * job.lives
    if not worker.is_steady or given['maxCostUsd']:
        most += (2 + given['maxRetries']) * total * job.lives + 60
    assert len(platform.workers()) <= most, f'{len(platform.workers())} runs are more than {most}'
