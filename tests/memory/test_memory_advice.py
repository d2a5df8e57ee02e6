import re
from contextvars import copy_context

import pytest

from spawn_workers.local_job.flags import as_flag, as_keyword
from spawn_workers.memory.advice import advise
from spawn_workers.memory.leaks import Finding
from spawn_workers.wording.setting_names import name_settings_with

STABLE = Finding('stable', 1, 300, '')
UNKNOWN = Finding('unknown', None, None, '')
WATCH = Finding('watch', 25, 96, '')
LEAK = Finding('leak', 100, 196, '')


def advice(**changes):
    usual = {'limit_mbytes': 4096, 'peak_mb': 300, 'cpu_percent': 5, 'finding': STABLE, 'ran_out': False, 'cost_usd': 8}
    return advise(**usual | changes)


@pytest.mark.parametrize(
    ('changes', 'mbytes', 'share', 'words'),
    [
        ({}, 512, 0.875, 'save $7.00'),
        ({'limit_mbytes': 256, 'peak_mb': 1400, 'ran_out': True}, 2048, -7, 'ran out of memory at 256'),
        ({'cost_usd': None}, 512, 0.875, 'save 88%'),
        ({'cost_usd': 0}, 512, 0.875, 'save 88%'),
        ({'cost_usd': 0.004}, 512, 0.875, 'save $0.0035'),
        ({'peak_mb': 500}, 1024, 0.75, 'peaked at 500'),
        ({'peak_mb': 10, 'cpu_percent': 0}, 128, 0.96875, 'Set workerOptions.memoryMbytes to 128:'),
        ({'longest_run_items': 2000}, 512, 0.875, 'enough for runs of up to 2,000 items'),
        ({'cpu_percent': 30}, 2048, 0.5, '30% of a core'),
        ({'cpu_percent': 95}, 4096, 0, 'That size suits it'),
        ({'cpu_percent': None}, None, 0, 'CPU use was not measured'),
        ({'peak_mb': None}, None, 0, 'No memory use was measured'),
        ({'all_crashed': True}, None, 0, 'No run succeeded'),
        ({'peak_mb': 4000, 'cpu_percent': None}, 8192, -1, 'to 8192, which would add up to $8.00'),
        ({'ran_out': True, 'peak_mb': None}, 8192, -1, 'ran out of memory'),
        ({'ran_out': True, 'limit_mbytes': 32768}, 32768, 0, 'No larger size'),
        ({'finding': UNKNOWN, 'peak_mb': 4000}, 8192, -1, 'memoryMbytes to 8192'),
        ({'finding': UNKNOWN, 'ran_out': True}, 8192, -1, 'ran out of memory'),
        ({'finding': UNKNOWN, 'all_crashed': True}, None, 0, 'No run succeeded'),
        ({'finding': WATCH}, None, 0, 'do not give the worker less'),
        ({'is_local': True, 'cpu_percent': 95}, 512, 0.875, 'if you want a lower limit'),
        ({'is_local': True, 'cpu_percent': None}, 512, 0.875, 'if you want a lower limit'),
        ({'is_local': True, 'ran_out': True}, 8192, -1, 'to give it more'),
        ({'finding': WATCH}, None, 0, 'set batchSize to 93000 or less'),
        ({'finding': LEAK, 'peak_mb': 3900}, 4096, 0, 'after about 39,000 items'),
        ({'finding': LEAK, 'ran_out': True}, 4096, 0, 'set batchSize to 29000 or less'),
        ({'finding': LEAK, 'batch_size': 30_000}, 4096, 0, 'set batchSize to 29000 or less'),
        ({'finding': LEAK, 'batch_size': 500}, 4096, 0, 'Runs of 500 items, as now, fit in 4,096 MB'),
        ({'finding': LEAK, 'batch_size': 500, 'ran_out': True}, 8192, -1, 'memoryMbytes to 8192'),
        ({'finding': Finding('leak', 100, 3900, '')}, 8192, -1, 'memoryMbytes to 8192'),
    ],
)
def test_advice(changes, mbytes, share, words):
    given = advice(**changes)
    assert (given.recommended_mbytes, given.saving_share) == (mbytes, share)
    assert words in given.text


@pytest.mark.parametrize('cpu_percent', [1, 6, 12, 24, 49, 99, 400])
def test_a_smaller_size_always_leaves_cpu_to_spare(cpu_percent):
    mbytes = advice(cpu_percent=cpu_percent).recommended_mbytes
    assert mbytes == 4096 or cpu_percent <= 0.7 * mbytes / 4096 * 100


@pytest.mark.parametrize('finding', [STABLE, UNKNOWN, WATCH, LEAK])
@pytest.mark.parametrize('peak_mb', [250, 700, 1000])
@pytest.mark.parametrize('ran_out', [False, True])
@pytest.mark.parametrize('all_crashed', [False, True])
def test_advice_shrinks_only_a_sound_worker_and_never_repeats_a_setting(finding, peak_mb, ran_out, all_crashed):
    facts = {'finding': finding, 'peak_mb': peak_mb, 'ran_out': ran_out, 'all_crashed': all_crashed}
    given = advice(limit_mbytes=1024, batch_size=50, **facts)
    assert (given.saving_share > 0) == (finding == STABLE and peak_mb == 250 and not ran_out and not all_crashed)
    assert 'memoryMbytes to 1024' not in given.text
    assert 'batchSize' not in given.text


@pytest.mark.parametrize('is_local', [False, True])
@pytest.mark.parametrize('limit_mbytes', [128, 1024])
def test_runs_too_short_to_judge_get_one_line_and_no_size(limit_mbytes, is_local):
    given = advice(finding=UNKNOWN, peak_mb=4, limit_mbytes=limit_mbytes, is_local=is_local)
    assert given.text == 'The runs are too short to judge how much memory the worker needs.'
    assert (given.recommended_mbytes, given.saving_share) == (None, 0)


@pytest.mark.parametrize('finding', [STABLE, UNKNOWN, WATCH, LEAK])
@pytest.mark.parametrize('changes', [{}, {'peak_mb': 4000}, {'ran_out': True}, {'cpu_percent': 30}, {'cost_usd': None}])
def test_a_local_worker_is_told_nothing_of_compute_or_money(finding, changes):
    given = advice(finding=finding, is_local=True, **changes)
    assert not re.search(r'compute|cost|save|buys|CPU|\$', given.text)
    if given.recommended_mbytes not in (None, 4096):
        assert f'{{"memoryMbytes": {given.recommended_mbytes}}}' in given.text


@pytest.mark.parametrize(
    ('naming', 'option', 'batch_size'),
    [
        (as_flag, """--worker-options '{"memoryMbytes": 2048}'""", '--batch-size'),
        (as_keyword, 'worker_options={"memoryMbytes": 2048}', 'batch_size'),
        (str, '"workerOptions": {"memoryMbytes": 2048}', 'batchSize'),
    ],
)
def test_a_local_worker_is_given_its_settings_as_the_user_types_them(naming, option, batch_size):
    context = copy_context()
    context.run(name_settings_with, naming)
    text = context.run(advice, is_local=True, finding=WATCH, limit_mbytes=1024, ran_out=True).text
    assert f' Use {option} to give it more.' in text
    assert f'set {batch_size} to ' in text
