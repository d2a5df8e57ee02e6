"""The real pool, scheduler and store on drawn jobs, killed and stopped at any point."""

import pytest
from simulation.pool_jobs import check_seed


@pytest.mark.parametrize('first', range(0, 200, 25))
def test_every_item_gives_its_rows_once_or_deserves_to_fail(first):
    assert all(check_seed(seed).world.calls for seed in range(first, first + 25))
