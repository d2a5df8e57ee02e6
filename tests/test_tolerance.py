"""How many failed items a job tolerates."""

import pytest

from spawn_workers.tolerance import Tolerance


@pytest.mark.parametrize(('items', 'percent', 'most'), [(3, 10, 10), (30, 10, 30), (3, None, 3), (None, 29, 29)])
def test_of_two_tolerances_the_one_that_allows_more_counts(items, percent, most):
    assert Tolerance(items, percent).most_failed(100) == most
