from concurrent.futures import ThreadPoolExecutor

import pytest

from spawn_workers.errors import JobError
from spawn_workers.sources import Deduplicator, deduplication

A = 'https://a.test/x'


@pytest.mark.parametrize(
    ('first', 'second', 'differ'),
    [
        ({'url': f'{A}?a=1&b=2'}, {'url': 'https://A.test/x/?b=2&a=1&utm_source=z', 'method': 'get'}, False),
        ({'url': A}, {'url': A, 'userData': {'n': 1}, 'payload': None}, False),
        ({'url': f'{A}#1'}, {'url': f'{A}#2'}, True),
        ({'url': A}, {'url': A, 'method': 'POST'}, True),
        ({'url': A, 'method': 'POST', 'payload': '1'}, {'url': A, 'method': 'POST', 'payload': '2'}, True),
        ({'url': A, 'payload': {'a': 1, 'b': 2}}, {'url': A, 'payload': {'b': 2, 'a': 1}}, False),
        ({'url': A, 'uniqueKey': '1'}, {'url': A, 'uniqueKey': '2'}, True),
        ({'url': A, 'uniqueKey': 0}, {'url': f'{A}y', 'uniqueKey': 0}, False),
        ({'url': 'http://[\ud800', 'method': 5}, {'url': 'http://[\ud800', 'method': 5}, False),
        ({'url': ['odd']}, {'url': ['odd']}, True),
        ({}, {}, True),
        ({'url': f'{A}/aB3'}, {'url': f'{A}/Ab3'}, True),
        ({'url': f'{A}?v=aB3'}, {'url': f'{A}?v=Ab3'}, True),
        ({'url': f'{A}/a%2Fb'}, {'url': f'{A}/a/b'}, True),
        ({'url': f'{A}?q=%E8'}, {'url': f'{A}?q=%E9'}, True),
        ({'url': 'HTTPS://Bücher.test:443/é'}, {'url': 'https://xn--bcher-kva.test/%c3%a9'}, False),
        ({'text': 'Pizza'}, {'text': 'Pizza', 'userData': {'n': 1}}, False),
        ({'text': 'Pizza'}, {'text': 'pizza'}, True),
        ({'text': 'Hi', 'id': 1}, {'text': 'Hi', 'id': 2}, True),
    ],
)
def test_what_counts_as_the_same_request(first, second, differ):
    with Deduplicator() as seen, ThreadPoolExecutor(1) as pool:
        assert pool.submit(seen.is_new, first).result()
        assert seen.is_new(second) is differ


def test_a_full_disk_is_a_message(monkeypatch):
    monkeypatch.setattr(deduplication, 'SCRATCH_BYTES_MAX', 20_000)
    with Deduplicator() as seen, pytest.raises(JobError, match='Split the list'):
        all(seen.is_new({'uniqueKey': number}) for number in range(10_000))
