"""Workers that find links, on the simulated platform."""

import itertools
import json

import pytest
from outcomes import ISOLATE, all_but, is_whole, output, tries, warned
from simulation import world
from simulation.driver import trial
from simulation.platform import Platform
from simulation.world import Profile, Worker, url_of

from spawn_workers.apify_api import datasets
from spawn_workers.ranges.reporting import reporter
from spawn_workers.store.files import STORE

KINDS = (None, 'actor', 'runner')


def crawler(finds, kind='runner', item_secs=0.1, **habits):
    return Platform(Worker(Profile((0, item_secs)), finds=finds, receipts=kind, names=True, talks=False, **habits))


def tree(total, width=10):
    """Each page links to its children, and back to the first page."""
    return lambda number: [0, *range(width * number + 1, min(total, width * number + width + 1))]


@pytest.mark.parametrize('kind', KINDS)
def test_each_page_is_run_once_and_the_workers_share_them(kind):
    job = trial(1, 4, crawler(tree(3000), kind), splitStrategy='balanced', **ISOLATE).run()
    assert is_whole(job, 3000) and job.summary['isComplete'] and job.work() == 3000
    assert (job.summary['itemsFound'], job.summary['linksNotFollowed']) == (2999, 0)
    assert not any('#follow' in row for row in output(job))
    assert max(len(run.items) for run in job.platform.workers()) < 1000 and len(job.platform.workers()) < 30


@pytest.mark.parametrize('kind', KINDS)
@pytest.mark.parametrize('steps', range(300, 3000, 450))
def test_a_kill_loses_no_link_and_doubles_none(kind, steps):
    job = trial(2, 3, crawler(tree(400), kind), **ISOLATE)
    job.kills = [steps, 500, 700]
    assert is_whole(job.run(), 400) and job.work() == 400


def test_links_go_to_idle_workers_while_their_run_continues():
    platform = crawler(lambda number: range(1, 200) if number == 0 else (), item_secs=1)
    platform.worker.profile = Profile((1, 1), (1, 250), (0, 1))
    job = trial(2, 4, platform, batchSize=200, **ISOLATE).run()
    slow = next(run for run in platform.workers() if 1 in run.items)
    assert is_whole(job, 200) and max(run.began for run in platform.workers()) < slow.ended


def test_a_trickle_of_links_does_not_get_a_run_each():
    platform = crawler(lambda number: [number + 200] * (number < 25), startup_secs=lambda run: 20)
    platform.worker.profile = Profile((25, 4), (0, 0.1))
    job = trial(200, 8, platform, **ISOLATE)
    job.env_fields = {'is_local': True}
    assert is_whole(job.run(), 225) and len(platform.workers()) <= 8 + 7


def test_the_depth_of_a_page_is_that_of_its_shortest_path():
    links = {0: [2], 2: [3], 3: [4], 1: [3], 4: [5]}
    platform = crawler(lambda number: links.get(number, ()))
    platform.worker.profile = Profile((1, 0.1), (1, 200), (0, 0.1))
    job = trial(2, 2, platform, maxDepth=2, **ISOLATE).run()
    assert is_whole(job, 5) and (job.summary['linksNotFollowed'], job.summary['isComplete']) == (1, True)


def test_a_full_list_is_incomplete_and_a_higher_limit_resumes():
    job = trial(1, 2, crawler(tree(500)), maxTotalItems=100, **ISOLATE).run()
    assert (len(job.delivered()), job.summary['isComplete'], job.summary['stoppedBy']) == (100, False, 'totalItems')
    assert 'higher maxTotalItems' in job.summary['message']
    job.given['maxTotalItems'] = 1000
    assert is_whole(job.run(), 500) and job.work() == 500 and job.summary['isComplete']


def test_limits_that_cannot_work_are_refused():
    assert 'has 5 items already' in trial(5, 2, maxTotalItems=4, **ISOLATE).run().summary['message']
    assert 'or drop maxDepth' in trial(5, 2, maxDepth=0).run().summary['message']


def test_a_missing_item_names_its_page():
    job = trial(1, 2, crawler(tree(100), gives_up=lambda run, number: number == 57), **ISOLATE).run()
    [item] = job.platform.record('FAILURES')['itemsWithoutRows']
    assert (item['url'], item['foundOn'], tries(job, 57)) == (url_of(57), url_of(5), 3)


def test_the_total_is_shown_as_growing():
    job = trial(1, 2, crawler(tree(2000), item_secs=0.5), **ISOLATE).run()
    assert any('left so far' in message and 'at least' in message for message in job.messages)


def test_links_count_as_rows_of_their_item_but_need_no_required_field():
    platform = crawler(tree(50), row_every=2)
    platform.has_prices = True
    job = trial(1, 2, platform, requireRows=True, requiredFields=['price'], **ISOLATE).run()
    assert job.delivered() == all_but(50, range(1, 50, 2))
    assert (job.summary['isComplete'], job.summary['rejectedRows'], warned(job)) == (True, 0, '')


def test_a_budget_holds_for_found_items():
    job = trial(1, 4, crawler(tree(5000), item_secs=1), maxCostUsd=0.05, **ISOLATE).run()
    assert job.summary['stoppedBy'] == 'budget' and job.platform.spent_usd() <= 0.05


def test_skip_done_leaves_out_the_links_that_the_output_has():
    platform = crawler(tree(100), 'actor')
    rows = [json.dumps({'n': number, 'url': url_of(number) + '/'}).encode() for number in range(50, 90)]
    platform.dataset('results').add(rows, 0)
    job = trial(1, 2, platform, outputDatasetId='results', skipDone=True, **ISOLATE).run()
    assert (job.delivered(), job.work(), job.summary['itemsSkipped']) == (all_but(100), 60, 40)
    assert job.summary['isComplete'] is None and 'did not look at finished pages' in job.summary['message']


@pytest.mark.parametrize(('limit', 'is_warned'), [({'maxTotalItems': 500}, True), ({}, False)])
def test_a_job_whose_start_page_is_skipped_is_known_for_a_crawl_only_by_its_limits(limit, is_warned):
    platform = crawler(tree(100), 'actor')
    platform.dataset('results').add([json.dumps({'n': 0, 'url': url_of(0)}).encode()], 0)
    job = trial(1, 2, platform, outputDatasetId='results', skipDone=True, **ISOLATE, **limit).run()
    assert (job.work(), job.summary['isComplete'] is None) == (0, is_warned)


@pytest.mark.parametrize('kind', ['actor', 'runner'])
def test_no_checkpoint_has_a_page_done_without_the_links_that_were_all_it_gave(kind):
    """The job is killed straight after each of its checkpoints in turn."""
    for number in itertools.count(1):
        job = trial(2, 2, crawler(tree(40, width=3), kind, row_every=1000), **ISOLATE)
        job.dies_after_checkpoint = number
        summary = job.run().summary
        assert (summary['isComplete'], summary['items']['done']) == (True, 40), number
        if job.lives == 1:
            break
    assert number > 5


def test_the_slash_variant_of_a_dead_page_is_run_after_a_migration_too():
    for number in itertools.count(1):
        platform = crawler(lambda page: [1, 2, '1/', '2/'] * (page == 0), gives_up=lambda run, page: page == 2)
        platform.worker.receipt_error = {'message': 'status 404', 'isFinal': True}
        job = trial(1, 1, platform, batchSize=1, **ISOLATE)
        job.dies_after_checkpoint = number
        job.run()
        missing = [item['url'] for item in platform.record('FAILURES')['itemsWithoutRows']]
        assert (missing, job.delivered()) == ([url_of(2), url_of('2/')], all_but(2)), number
        if job.lives == 1:
            break
    assert number > 5


def redirecting(monkeypatch, finds, targets, **habits):
    """A made Actor whose function calls `context.redirected_to`."""

    def links(_, number):
        redirect = [{'#redirectedTo': url_of(targets[number])}] if number in targets else []
        return b'"#follow":%s' % json.dumps([*redirect, *map(url_of, finds.get(number, ()))]).encode()

    monkeypatch.setattr(world.Run, '_links', links)
    return crawler(finds.get, **habits)


@pytest.mark.parametrize('has_folder', [False, True])
@pytest.mark.parametrize('page_rows', [None, 1])
def test_a_redirected_page_gives_its_rows_once_after_any_checkpoint(monkeypatch, tmp_path, has_folder, page_rows):
    finds = {0: range(1, 10), 8: [10], 10: [11, 50]}
    targets = {1: 2, 3: 50, 4: 50, 11: 50, 5: 6, 6: 5, 7: 0}
    if page_rows:  # An item's rows are then spread over several pushes.
        monkeypatch.setattr(datasets, 'page_limit', lambda _: page_rows)
    for number in itertools.count(1):
        job = trial(1, 2, redirecting(monkeypatch, finds, targets, pages=2), **ISOLATE)
        if has_folder:
            job.folder, job.kills = tmp_path / str(number), [number * 40]
            (job.folder / STORE).parent.mkdir(parents=True)
        else:
            job.dies_after_checkpoint = number
        delivered = job.run().delivered()
        assert sorted(targets.get(each, each) for each in delivered if each not in (5, 6)) == [0, 2, 8, 9, 10, 50]
        assert (set(delivered.values()), len(delivered.keys() & {5, 6})) == ({2}, 1), number
        assert (job.summary['isComplete'], job.summary['rows'], job.summary['duplicateRows']) == (True, 14, 10)
        assert '5 pages' in job.summary['message']
        if job.lives == 1:
            break
    assert number > 5


def test_a_page_whose_target_has_failed_gives_its_rows_once_after_a_migration_too(monkeypatch):
    finds, targets = {0: [1, 2], 2: [3], 3: [4], 4: [5]}, {4: 1, 5: 1}
    for number in itertools.count(1):
        platform = redirecting(monkeypatch, finds, targets, gives_up=lambda run, page: page == 1)
        platform.worker.receipt_error = {'message': 'status 404', 'isFinal': True}
        job = trial(1, 1, platform, **ISOLATE)
        job.dies_after_checkpoint = number
        assert job.run().delivered() == all_but(5, [1]), number
        if job.lives == 1:
            break


def test_links_may_lead_to_the_host_of_an_entry_that_was_done_earlier(monkeypatch):
    monkeypatch.setattr(world, 'HOSTS', 2)  # Every third page is on one host, and the first others on a second.
    platform = crawler(lambda number: [3] * (number == 1), 'actor', gives_up=lambda run, number: number == 3)
    platform.dataset('results').add([json.dumps({'n': 0, 'url': url_of(0)}).encode()], 0)
    job = trial(2, 2, platform, outputDatasetId='results', skipDone=True, **ISOLATE)
    job.env_fields, views = {'shows_redo_input': True}, []
    monkeypatch.setattr(reporter, '_page', lambda view, summary, _: views.append(view.redos(summary)) or b'')
    job.run()
    assert tries(job, 3) and sorted(job.summary['linkHosts']) == ['shop0.test', 'shop1.test']
    assert json.loads(views[-1][0].input_parts[0])['allowedHosts'] == job.summary['linkHosts']
