"""A worker's log masks the job's secrets, however its output is cut into reads."""

import os

import pytest

from spawn_workers.pool.worker_log import WorkerLog

PRINTED = b'token apify_api_abc, password hush-hush, and apify_a'


@pytest.mark.parametrize('read_bytes', [1, 2, 7, 10, 30, 1000])
def test_a_secret_that_is_split_across_reads_is_masked(read_bytes, tmp_path):
    reader, writer = os.pipe()
    log = WorkerLog(reader, tmp_path / 'log', ['apify_api_abc', 'hush-hush'])
    for start in range(0, len(PRINTED), read_bytes):
        os.write(writer, PRINTED[start : start + read_bytes])
        assert log.copy()
    assert (tmp_path / 'log').read_bytes() == b'token ***, password ***, and '
    os.close(writer)
    log.finish()
    os.close(reader)
    assert (tmp_path / 'log').read_bytes() == b'token ***, password ***, and apify_a'
