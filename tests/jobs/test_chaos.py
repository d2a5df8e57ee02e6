import logging

import pytest
from simulation.chaos import check_seed

from spawn_workers.apify_api import datasets
from spawn_workers.ranges.runs.lost_runs import LostRunFinder

SEEDS = 150


@pytest.mark.parametrize('first', range(0, SEEDS, 10))
def test_every_item_is_delivered_once_or_listed(first, caplog):
    caplog.set_level(logging.CRITICAL, 'spawn_workers')
    for seed in range(first, first + 10):
        try:
            check_seed(seed)
        except Exception as error:
            error.add_note(f'Replay it with: python tests/simulate.py --seed {seed}')
            raise


@pytest.mark.parametrize('seed', [713, 3558])
def test_no_summary_is_followed_by_an_older_one(seed):
    """In these jobs, one summary overtakes another, and a kill follows the last."""
    counts = check_seed(seed).platform.done_counts
    assert counts == sorted(counts) and counts[-1]


def run_seeds():
    for seed in range(SEEDS):
        check_seed(seed)


def test_it_catches_a_blind_repeat_of_a_start(monkeypatch):
    async def never_looks(*_):
        return None

    monkeypatch.setattr(LostRunFinder, 'find', never_looks)
    with pytest.raises(AssertionError, match=r'does not know of|left alive|too many workers|shares exceed'):
        run_seeds()


def test_it_catches_a_blind_repeat_of_a_push(monkeypatch):
    async def never_looks(api, dataset_id, length, rows):
        return rows, length

    monkeypatch.setattr(datasets, '_missing', never_looks)
    with pytest.raises(AssertionError) as caught:
        run_seeds()
    assert caught.traceback[-1].path.name == 'oracle.py'
