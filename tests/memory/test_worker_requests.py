import asyncio
from types import SimpleNamespace

import pytest
from crawlee.storage_clients import MemoryStorageClient
from crawlee.storages import RequestQueue
from pydantic import ValidationError

from spawn_workers.worker import WorkerInput, _requests
from spawn_workers.worker._requests import RangeRequests

ROWS = [{'url': f'http://127.0.0.1/{index}'} for index in range(1000)]
INPUT = {'offset': 5, 'limit': 10, 'inputDatasetId': 'in', 'outputDatasetId': 'out'}


class Dataset:
    """A dataset whose first reads each raise an exception of `faults`, or give at most that many rows."""

    def __init__(self, rows, faults=()):
        self.rows, self.faults, self.reads = rows, list(faults), []

    async def get_data(self, *, offset, limit):
        self.reads.append((offset, limit))
        await asyncio.sleep(0)
        most = self.faults.pop(0) if self.faults else limit
        if isinstance(most, Exception):
            raise most
        return SimpleNamespace(items=self.rows[offset : offset + min(limit, most)])


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(_requests, '_LAG_WAITS_SECS', (0, 0, 0))


async def read(rows):
    return [request async for request in RangeRequests(Dataset(rows), 0, len(rows))]


async def test_a_page_is_read_only_when_the_last_is_used_up():
    dataset = Dataset(ROWS)
    requests = RangeRequests(dataset, 50, 450)
    pages_read = [len(dataset.reads) async for _ in requests]
    assert pages_read == [1] * 200 + [2] * 200 + [3] * 50
    assert dataset.reads == [(50, 200), (250, 200), (450, 50)]


async def test_short_empty_and_failed_reads_lose_no_row():
    requests = RangeRequests(Dataset(ROWS, [OSError(), 7, 0, 0, 1]), 10, 300)
    with pytest.raises(OSError):  # noqa: PT011
        await requests.fetch_next_request()
    assert [{'url': request.url} async for request in requests] == ROWS[10:310]


async def test_concurrent_readers_get_each_request_once():
    requests = RangeRequests(Dataset(ROWS), 0, 450)
    fetched = await asyncio.gather(*(requests.fetch_next_request() for _ in range(460)))
    assert sorted(request.url for request in fetched if request) == sorted(row['url'] for row in ROWS[:450])
    assert await requests.is_empty() and not await requests.is_finished()
    for request in filter(None, fetched):
        await requests.mark_request_as_handled(request)
    assert await requests.is_finished() and await requests.get_handled_count() == 450


async def test_a_range_past_the_end_fails_rather_than_succeeds_short():
    with pytest.raises(RuntimeError, match='ends after 1000 rows'):
        _ = [request async for request in RangeRequests(Dataset(ROWS), 990, 20)]


async def test_empty_rows_are_skipped_quietly_and_invalid_ones_loudly(caplog):
    invalid = [{'url': 'nonsense'}, {'name': 'no url'}, ROWS[1] | {'userData': 3}, ROWS[1] | {'payload': {'a': 1}}]
    assert [request.url for request in await read([{}] * 250 + invalid + ROWS[:1])] == [ROWS[0]['url']]
    assert len(caplog.records) == len(invalid)


async def test_request_fields_are_honoured():
    post = ROWS[0] | {'method': 'post', 'payload': 'a=1', 'headers': {'X-Key': 'k'}, 'userData': {'label': 'L', 'n': 1}}
    nulls = dict.fromkeys(post) | ROWS[0]
    first, second, keyed, plain = await read([post, post | {'payload': 'a=2'}, post | {'uniqueKey': 'mine'}, nulls])
    assert (first.method, first.payload, first.headers['x-key']) == ('POST', b'a=1', 'k')
    assert (first.label, first.user_data['n']) == ('L', 1)
    assert len({first.unique_key, second.unique_key, plain.unique_key}) == 3
    assert (keyed.unique_key, plain.method) == ('mine', 'GET')


async def crawl(rows, queue, most=None):
    """Take a range's URLs through a queue, as one process of a crawler would."""
    tandem = await RangeRequests(Dataset(rows), 0, len(rows)).to_tandem(queue)
    urls = []
    while len(urls) != most and not await tandem.is_finished():
        if request := await tandem.fetch_next_request():
            await tandem.mark_request_as_handled(request)
            urls.append(request.url)
    return urls


@pytest.fixture
async def queue():
    opened = await RequestQueue.open(storage_client=MemoryStorageClient())
    yield opened
    await opened.drop()


async def test_every_item_is_crawled_once_even_across_a_restart(queue):
    paths = ('a', 'A', 'a#1', 'a#2', 'a/', 'a?utm_source=x', 'a?x=1&y=2', 'a?y=2&x=1', 'a')
    urls = [f'http://127.0.0.1/{path}' for path in paths]
    rows = [{'url': url} for url in urls]
    assert await crawl(rows, queue, most=4) + await crawl(rows, queue) == urls


async def test_rows_with_the_same_key_of_their_own_are_one_request(queue):
    rows = [row | {'uniqueKey': key} for row, key in zip(ROWS, ['k', 'k', 0, '0', '', ''], strict=False)]
    assert await crawl(rows, queue) == [ROWS[index]['url'] for index in (0, 2, 4, 5)]


def test_the_input_is_typed_and_keeps_other_keys():
    given = WorkerInput.model_validate(INPUT | {'workerId': 3, 'maxRequestsPerMinute': 90, 'myOption': [1]})
    assert (given.offset, given.worker_id, given.max_requests_per_minute) == (5, 3, 90)
    assert given.model_extra == {'myOption': [1]}


def test_a_limit_of_0_is_refused_since_the_api_reads_it_as_everything():
    with pytest.raises(ValidationError, match='limit'):
        WorkerInput.model_validate(INPUT | {'limit': 0})
