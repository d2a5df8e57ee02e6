"""What the store keeps of rows and links, across kills and changed limits."""

import json

import pytest
from simulation.pool_jobs import Job
from simulation.pool_world import Page, World

from spawn_workers.store.files import REJECTED_ROWS, RESULTS


def pages(count, **page):
    return {f'https://shop.test/p/{number}': Page(**page) for number in range(count)}


def test_rejected_rows_that_no_commit_counts_are_cut_off(tmp_path):
    job = Job(tmp_path, World(pages(8, secs=1)), required_fields=['price'], max_retries=0).run(stop_after=1)
    with (tmp_path / REJECTED_ROWS).open('ab') as file:
        file.write(b'{"input": "half a r')
    job.run()
    rejected = [json.loads(line)['input'] for line in (tmp_path / REJECTED_ROWS).read_bytes().splitlines()]
    assert sorted(rejected) == job.urls


def test_a_job_that_resumes_with_a_greater_depth_takes_up_the_links_it_left_out(tmp_path):
    chain = pages(4)
    for page, link in zip(chain.values(), list(chain)[1:], strict=False):
        page.links = [link]
    job = Job(tmp_path, World(chain), list(chain)[:1], max_depth=1).run()
    assert (len(job.entries('done')), len(job.entries('limit'))) == (2, 1)
    job.settings['max_depth'] = 3
    assert list(job.run().entries('done')) == list(chain)


def test_an_item_whose_rows_are_all_repeats_has_given_data(tmp_path):
    job = Job(tmp_path, World(pages(3)), unique_by=['k'], require_rows=True).run()
    assert job.rows().total() == 1
    assert [entry.has_data for entry in job.entries('done').values()] == [True] * 3


def test_rows_are_not_added_to_a_file_that_something_else_has_changed(tmp_path):
    world = World(pages(100))
    world.may_kill = lambda: world.now - world.began_at > 1 and (tmp_path / RESULTS).write_bytes(b'')
    with pytest.raises(OSError, match='changed while the job ran'):
        Job(tmp_path, world).run()


def test_an_empty_list_of_links_is_not_a_result(tmp_path):
    job = Job(tmp_path, World(pages(1, rows=0, links=[])), require_rows=True).run()
    assert [entry.error.kind for entry in job.entries('failed').values()] == ['no_rows']
