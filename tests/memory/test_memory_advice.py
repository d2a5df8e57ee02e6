import pytest

from spawn_workers.memory.advice import advise
from spawn_workers.memory.leaks import Finding

STABLE = Finding('stable', 1, 300, '')
LEAK = Finding('leak', 100, 196, '')


def advice(**changes):
    usual = {'limit_mbytes': 4096, 'peak_mb': 300, 'cpu_percent': 5, 'finding': STABLE, 'ran_out': False, 'cost_usd': 8}
    return advise(**usual | changes)


@pytest.mark.parametrize(
    ('changes', 'mbytes', 'share', 'words'),
    [
        ({}, 512, 0.875, 'save $7.00'),
        ({'cost_usd': None}, 512, 0.875, 'save 88%'),
        ({'cost_usd': 0}, 512, 0.875, 'save 88%'),
        ({'cost_usd': 0.004}, 512, 0.875, 'save $0.0035'),
        ({'peak_mb': 500}, 1024, 0.75, 'peaked at 500'),
        ({'peak_mb': 10, 'cpu_percent': 0}, 128, 0.96875, '128 MB is enough'),
        ({'cpu_percent': 30}, 2048, 0.5, '30% of a core'),
        ({'cpu_percent': 95}, 4096, 0, 'Keep 4,096 MB'),
        ({'cpu_percent': None}, None, 0, 'CPU use was not measured'),
        ({'peak_mb': None}, None, 0, 'No memory use was measured'),
        ({'peak_mb': 4000, 'cpu_percent': None}, 8192, -1, 'add up to $8.00'),
        ({'ran_out': True, 'peak_mb': None}, 8192, -1, 'ran out of memory'),
        ({'ran_out': True, 'limit_mbytes': 32768}, 32768, 0, 'No larger size'),
        ({'finding': Finding('watch', 25, 96, '')}, 512, 0.875, 'after about 16,640 items'),
        ({'finding': LEAK, 'peak_mb': 3900}, 512, 0.875, 'after about 39,000 items'),
        ({'finding': LEAK, 'ran_out': True}, 512, 0.875, 'batchSize to 1,978'),
        ({'finding': LEAK, 'cpu_percent': 95}, 4096, 0, 'doubling the memory would add up to $8.00'),
        ({'finding': LEAK, 'cpu_percent': None}, 4096, 0, '4,096 MB is then enough'),
        ({'finding': Finding('leak', 100, 3900, '')}, 8192, -1, 'even then'),
    ],
)
def test_advice(changes, mbytes, share, words):
    given = advice(**changes)
    assert (given.recommended_mbytes, given.saving_share) == (mbytes, share)
    assert words in given.text


@pytest.mark.parametrize('finding', [STABLE, LEAK])
@pytest.mark.parametrize('cpu_percent', [1, 6, 12, 24, 49, 99, 400])
def test_a_smaller_size_always_leaves_cpu_to_spare(finding, cpu_percent):
    mbytes = advice(finding=finding, cpu_percent=cpu_percent).recommended_mbytes
    assert mbytes == 4096 or cpu_percent <= 0.7 * mbytes / 4096 * 100
