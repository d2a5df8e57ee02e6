"""What a release has left on a user's machine opens, whole, in this one.

The tests see only what the user does: the command, the result file, the worker's calls and SUMMARY.json.
"""

import shutil

import pytest
from frozen_jobs import RELEASES, FrozenJob


@pytest.fixture(params=RELEASES, ids=lambda release: release.name)
def thaw(request, tmp_path):
    return lambda name: FrozenJob(request.param / f'{name}.tar.xz', tmp_path)


def products(items, without=()):
    return [(number, part, f'sku-{number}') for number in range(items) if number not in without for part in range(3)]


def parts(items, without=()):
    return [(number, part) for number in range(items) if number not in without for part in range(2)]


def pages(items):
    return [(number, (number - 1) // 4 if number else None) for number in range(items)]


def unfinished(job, items):
    return sorted(set(range(items)) - set(job.finished))


def has_spared_finished_items(job, *rowless):
    """When items fail, a job may call a finished one again to see whether the site is down."""
    return len(set(job.calls()) & {*job.finished, *rowless}) <= 1


def counts(summary):
    return summary['items']['total'], summary['rows'], summary['isComplete']


def test_a_killed_function_job_delivers_its_waiting_receipts_and_retries_what_raised(thaw):
    job, broken, gone, empty = thaw('function_killed'), {3, 80, 149}, 5, {10, 140}
    summary = job.go_on()
    assert job.rows('part', 'sku') == products(150, without={*broken, gone, *empty})
    assert counts(summary) == (150, 3 * 144, False)
    assert has_spared_finished_items(job, 10)
    assert broken <= set(job.calls())
    assert gone not in job.calls()


@pytest.mark.parametrize(
    ('name', 'items'), [('function_push_recorded', 40), ('function_push_landed', 40), ('function_item_in_part', 16)]
)
def test_a_function_job_that_was_killed_while_it_delivered_gives_each_row_once(thaw, name, items):
    job = thaw(name)
    summary = job.go_on()
    assert job.rows('part', 'sku') == products(items)
    assert counts(summary) == (items, 3 * items, True)
    assert job.calls() == unfinished(job, items)


def test_a_killed_crawl_visits_each_page_once(thaw):
    job = thaw('crawl_killed')
    summary = job.go_on()
    assert job.rows('parent') == pages(85)
    assert (counts(summary), summary['itemsFound']) == ((85, 85, True), 84)
    assert job.calls() == unfinished(job, 85)


def test_a_killed_crawl_keeps_to_its_depth_and_keeps_the_links_that_it_left_out(thaw):
    job = thaw('crawl_max_depth_killed')
    summary = job.go_on()
    assert job.rows('parent') == pages(21)
    assert (counts(summary), summary['linksNotFollowed']) == ((21, 21, True), 64)
    assert job.calls() == unfinished(job, 21)

    job.run('--skip-done', '--max-depth', 3)
    assert job.rows('parent') == pages(85)
    assert job.calls() == list(range(21, 85))


def test_an_interrupted_job_resumes_adding_unique_rows_that_have_their_fields(thaw):
    """An earlier job did the items up to 5. Item n has the sku n // 2 % 25, and the skus 7 and 17 have no price."""
    job = thaw('adding_interrupted')
    before = job.out.read_bytes()
    summary = job.go_on()
    assert job.out.read_bytes().startswith(before)
    assert sorted(row[1:] for row in job.rows('sku', 'price')) == [(sku, 9) for sku in range(25) if sku % 10 != 7]
    assert (summary['itemsSkipped'], summary['items']['total'], summary['isComplete']) == (6, 54, False)
    assert has_spared_finished_items(job)
    assert min(job.calls()) > 5


def test_a_killed_each_job_is_finished(thaw):
    job = thaw('each_killed')
    summary = job.go_on()
    assert job.rows('part') == parts(30, without={2})
    assert counts(summary) == (30, 58, False)
    assert has_spared_finished_items(job)


def test_a_killed_job_of_a_made_actor_is_finished(thaw):
    job = thaw('made_actor_killed')
    summary = job.go_on()
    assert job.rows('part', 'sku') == products(40, without={3})
    assert counts(summary) == (40, 117, False)
    assert has_spared_finished_items(job)


def test_a_new_job_reads_the_receipts_of_an_actor_that_the_release_made(thaw):
    job = thaw('made_actor_killed')
    shutil.rmtree(job.root / 'storage')
    done = job.run()
    assert job.rows('part', 'sku') == products(40, without={3})
    assert 'status 404' in done.stdout
    assert job.calls().count(3) == 1


def test_a_killed_command_job_is_finished(thaw):
    job = thaw('command_killed')
    summary = job.go_on()
    assert job.rows('part') == parts(30)
    assert counts(summary) == (30, 60, True)
    assert not set(job.calls()) & set(job.finished)


def test_a_killed_command_job_with_receipts_runs_only_what_has_none(thaw):
    job = thaw('command_with_receipts_killed')
    summary = job.go_on()
    assert job.rows('part') == parts(30)
    assert counts(summary) == (30, 60, True)
    assert job.calls() == unfinished(job, 30)


def test_skip_done_adds_to_the_result_of_a_list(thaw):
    """Items 3 and 4 raised, and 4 no longer does. Only the notes know that 5, which has no row, is done."""
    job = thaw('function_finished')
    shutil.rmtree(job.root / 'storage')
    before = job.out.read_bytes()
    with (job.root / 'list.csv').open('a') as file:
        file.write('https://shop.test/p/10,sku-10,plain\n')
    job.run('--skip-done')
    assert job.out.read_bytes().startswith(before)
    assert job.rows('part', 'sku') == [(number, str(part), sku) for number, part, sku in products(11, without={3, 5})]
    assert set(job.calls()) == {3, 4, 10}


def test_skip_done_takes_up_the_open_links_of_a_crawls_result(thaw):
    """Every page so far has a row, so only the notes lead to the others, and know their depth and userData."""
    job = thaw('crawl_finished')
    shutil.rmtree(job.root / 'storage')
    job.run('--skip-done', '--max-depth', 2)
    assert job.rows('parent') == pages(21)
    assert job.calls() == list(range(5, 21))


@pytest.mark.parametrize(
    ('name', 'number', 'verdict', 'details'),
    [
        ('function_finished', 7, 'Done', ['line 9 of the list', '3 rows', '"sku": "sku-7"']),
        ('function_finished', 3, 'Missing', ['line 5 of the list', 'ValueError: no price (shop.py, line']),
        ('function_finished', 5, 'Done without a row', ['line 7 of the list']),
        ('function_finished', 99, 'Not in the job', []),
        ('crawl_finished', 2, 'Done', ['https://shop.test/p/0', '"parent": 0']),
        ('crawl_finished', 9, 'Left out', []),
    ],
)
def test_the_folder_of_a_finished_job_tells_an_items_story(thaw, name, number, verdict, details):
    job = thaw(name)
    done = job.command('item', job.folder, f'https://shop.test/p/{number}')
    assert done.stdout.strip().partition(':')[0] == verdict, done.stdout + done.stderr
    assert done.returncode == (verdict == 'Not in the job')
    assert [each for each in details if each not in done.stdout] == []


def test_a_folder_without_names_says_what_it_cannot_tell(thaw):
    """The first two releases kept none."""
    job = thaw('function_finished')
    (job.folder / 'state/items/list-0.json.gz').write_text('no gzip')
    assert 'is damaged' in job.command('item', job.folder, 'x').stderr
    shutil.rmtree(job.folder / 'state/items')
    failed, done = (
        job.command('item', job.folder, f'https://shop.test/p/{number}').stdout.strip() for number in (3, 7)
    )
    assert failed.startswith('Missing') and 'line 5 of the list' in failed
    assert done.startswith('Unknown') and 'Older versions' in done and '3 rows' in done
