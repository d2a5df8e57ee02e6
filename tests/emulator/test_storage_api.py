"""Datasets, key-value stores, request queues and the token check, through apify-client and plain HTTP."""

import asyncio
import json
import os
from datetime import timedelta

import aiohttp
import pytest
from apify.storage_clients._apify._utils import unique_key_to_request_id
from apify_client import ApifyClientAsync
from apify_client.errors import ApifyApiError
from hypothesis import given
from hypothesis import strategies as st

from spawn_workers.emulator.storages.rows import split_push


@pytest.fixture
async def http(platform):
    async with aiohttp.ClientSession(platform.url, headers={'Authorization': f'Bearer {platform.token}'}) as session:
        yield session


@pytest.fixture
async def dataset(client):
    return client.dataset((await client.datasets().get_or_create()).id)


@pytest.fixture
async def store(client):
    return client.key_value_store((await client.key_value_stores().get_or_create()).id)


@pytest.fixture
async def queue_id(client):
    return (await client.request_queues().get_or_create()).id


def items_path(dataset) -> str:
    return f'/v2/datasets/{dataset.resource_id}/items'


def request_for(number: int) -> dict:
    return {'url': f'http://shop.test/{number}', 'uniqueKey': str(number)}


@pytest.mark.parametrize('token', ['', 'wrong', 'žeton'])
async def test_every_route_needs_the_token(platform, dataset, token):
    paths = [items_path(dataset), '/v2/users/me', '/v2/actor-runs', '/v2/logs/x', '/events/x', '/unknown']
    async with aiohttp.ClientSession(platform.url) as anonymous:
        for path in paths:
            assert (await anonymous.get(path, params={'token': token})).status == 401
        push = await anonymous.post(items_path(dataset), json={}, headers={'Authorization': f'Bearer {token}'})
        assert push.status == 401
    assert (await dataset.get()).item_count == 0


async def test_an_unsupported_call_says_so(client):
    with pytest.raises(ApifyApiError, match='does not support GET /v2/schedules/daily'):
        await client.schedule('daily').get()


async def test_a_dataset_is_found_by_id_or_name(client):
    named = await client.datasets().get_or_create(name='shop')

    assert (await client.datasets().get_or_create(name='shop')).id == named.id
    assert [dataset.id for dataset in (await client.datasets().list()).items] == [named.id]
    for reference in (named.id, '~shop', 'anyone/shop'):
        assert (await client.dataset(reference).get()).id == named.id
    assert await client.dataset('shop').get() is None
    assert await client.key_value_store(named.id).get() is None
    with pytest.raises(ApifyApiError, match='hyphen'):
        await client.datasets().get_or_create(name='no spaces')


async def test_a_dataset_can_be_named_later_and_deleted(client, dataset):
    await client.datasets().get_or_create(name='taken')
    await dataset.push_items([{'a': 1}])
    with pytest.raises(ApifyApiError, match='taken'):
        await dataset.update(name='taken')

    await dataset.update(name='kept')
    assert (await client.dataset('~kept').get()).item_count == 1

    await dataset.delete()
    assert await client.dataset('~kept').get() is None
    with pytest.raises(ApifyApiError, match='not found'):
        await dataset.push_items([{'a': 1}])


async def test_rows_come_back_as_they_were_pushed(http, dataset):
    rows = ['{"id": 123456789012345678901234567890, "#debug": 0.10000000000000000000001}', '{}', '{"a":"ž\\ud800\\n"}']
    await http.post(items_path(dataset), data='[\n' + ',\n'.join(rows) + '\n]')

    assert await (await http.get(items_path(dataset))).text() == f'[{",".join(rows)}]'
    assert (await (await http.get(items_path(dataset), params={'format': 'jsonl'})).text()).splitlines() == rows


JSON_VALUES = st.recursive(
    st.none() | st.integers() | st.text('a#,[]{}"\\\n ž'),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text('a#"'), inner, max_size=3),
    max_leaves=5,
)


@given(st.lists(st.dictionaries(st.text('a#'), JSON_VALUES, max_size=3), max_size=4), st.sampled_from([None, 2]))
def test_a_push_splits_into_one_line_for_each_row(rows, indent):
    texts = [row.text for row in split_push(json.dumps(rows, indent=indent, ensure_ascii=False))]

    assert [json.loads(text) for text in texts] == rows
    assert '\n' not in ''.join(texts)


@pytest.mark.parametrize(
    'body',
    [b'', b'[{}, 1]', b'[{},]', b'[{} {}]', b'{},{}', b'[{}', b'[{}]]', b'[{}, {"a": NaN}]', b'[{}, "\xff"]']
    + [
        pytest.param(b'{"a":' + b'[' * 5000 + end, id='deep') for end in (b'', b'1 2' + b']' * 5000 + b'}', b'}' * 5001)
    ],
)
async def test_a_bad_push_stores_nothing(http, dataset, body):
    assert (await http.post(items_path(dataset), data=body)).status == 400
    assert (await dataset.list_items()).items == []


async def test_the_size_limit_applies_after_decompression(dataset):
    await dataset.push_items([{'text': 'x' * 8_000_000}])
    with pytest.raises(ApifyApiError) as caught:
        await dataset.push_items([{'text': 'x' * 10_000_000}])

    assert caught.value.type == 'request-too-large'
    assert (await dataset.get()).item_count == 1


@pytest.mark.parametrize(
    ('options', 'expected'),
    [
        ({'offset': 1, 'limit': 2}, [{}, {'#h': 2}]),
        ({'offset': 4}, []),
        ({'desc': True, 'offset': 1, 'limit': 2}, [{'#h': 2}, {}]),
        ({'skip_empty': True, 'limit': 3}, [{'a': 0, 'b': 0}, {'#h': 2}]),
        ({'skip_hidden': True, 'offset': 2}, [{}, {'a': 3}]),
        ({'clean': True}, [{'a': 0, 'b': 0}, {'a': 3}]),
        ({'clean': True, 'offset': 1, 'limit': 2}, []),
        ({'fields': ['b']}, [{'b': 0}, {}, {}, {}]),
        ({'omit': ['a', '#h']}, [{'b': 0}, {}, {}, {}]),
    ],
)
async def test_read_options(dataset, options, expected):
    await dataset.push_items([{'a': 0, 'b': 0}, {}, {'#h': 2}, {'a': 3, '#h': 3}])

    page = await dataset.list_items(**options)

    assert (page.items, page.total) == (expected, 4)
    assert (await dataset.get()).clean_item_count == 2


@pytest.mark.parametrize('query', ['offset=-1', 'limit=many', 'limit=nan', 'format=xml', 'unwind=a', 'view=short'])
async def test_a_read_that_cannot_be_served_is_refused(http, dataset, query):
    assert (await http.get(f'{items_path(dataset)}?{query}')).status == 400


async def test_rows_as_csv(http, dataset):
    await http.post(items_path(dataset), data='[{"b":"say \\"hi\\"","a":{"x":[1.10,true]}},{"c":null,"b":0}]')

    text = (await dataset.get_items_as_bytes(item_format='csv')).decode()
    bare = await dataset.get_items_as_bytes(item_format='csv', fields=['c', 'b'], delimiter=';', bom=False, offset=1)

    assert text == '\ufeff"a/x/0","a/x/1","b","c"\n"1.10","true","say ""hi""",""\n"","","0",""\n'
    assert bare == b'"c";"b"\n"";"0"\n'


async def test_a_signed_link_opens_one_thing_for_reading_without_a_token(platform):
    client = ApifyClientAsync(platform.token, api_url=platform.url, api_public_url=platform.url)
    dataset = client.dataset((await client.datasets().get_or_create()).id)
    store = client.key_value_store((await client.key_value_stores().get_or_create()).id)
    for key in ('open', 'closed'):
        await store.set_record(key, key)
    record, items = await store.get_record_public_url('open'), await dataset.create_items_public_url()
    listed = (await store.list_keys()).items[0].record_public_url
    keys = await store.create_keys_public_url(expires_in=timedelta(hours=1))
    expired = await dataset.create_items_public_url(expires_in=timedelta(milliseconds=1))
    await asyncio.sleep(0.01)

    async with aiohttp.ClientSession() as anonymous:
        assert [(await anonymous.get(str(url))).status for url in (record, items, listed, keys)] == [200] * 4
        for url in (record.replace('/open', '/closed'), items.replace('/items', ''), expired, f'{record}x'):
            assert (await anonymous.get(url)).status == 401
        assert (await anonymous.put(record, data='other')).status == 401


async def test_concurrent_pushes_stay_whole_and_long_reads_miss_nothing(dataset):
    batches = [[{'batch': batch, 'n': n, 'pad': 'x' * 500} for n in range(200)] for batch in range(10)]
    await asyncio.gather(*(dataset.push_items(batch) for batch in batches))

    rows = (await dataset.list_items()).items

    assert sorted((rows[start : start + 200] for start in range(0, 2000, 200)), key=lambda b: b[0]['batch']) == batches
    assert (await dataset.list_items(desc=True)).items == rows[::-1]


async def test_a_read_of_a_dataset_that_is_deleted_meanwhile_breaks_instead_of_ending_short(http, dataset):
    for _ in range(5):
        await http.post(items_path(dataset), json=[{'pad': 'x' * 10_000}] * 100)
        await http.post(items_path(dataset), json=[{'pad': 'x' * 10_000}] * 100)
    response = await http.get(items_path(dataset), params={'format': 'jsonl'})

    await dataset.delete()

    with pytest.raises(aiohttp.ClientPayloadError):
        await response.read()


async def test_records(store):
    picture = os.urandom(5000)
    await store.set_record('picture', picture, content_type='image/png')
    await store.set_record('STATE', {'step': 1})
    await store.set_record('STATE', {'step': 2})

    assert await store.get_record('picture') == {'key': 'picture', 'value': picture, 'content_type': 'image/png'}
    assert (await store.get_record('STATE'))['value'] == {'step': 2}
    assert await store.record_exists('STATE')

    await store.delete_record('STATE')
    assert await store.get_record('STATE') is None
    assert not await store.record_exists('STATE')
    with pytest.raises(ApifyApiError, match='A key has'):
        await store.set_record('a:b', 1)


async def test_keys_are_listed_in_pages(store):
    for key in ('b-2', 'a', 'b-1', 'b-3'):
        await store.set_record(key, 'four', content_type='text/plain')

    first = await store.list_keys(limit=2, prefix='b-')
    rest = await store.list_keys(exclusive_start_key=first.next_exclusive_start_key)

    assert [(item.key, item.size) for item in first.items + rest.items] == [('b-1', 4), ('b-2', 4), ('b-3', 4)]
    assert (first.is_truncated, rest.is_truncated) == (True, False)


async def test_a_queue_keeps_each_request_once_in_order(client, queue_id):
    queue = client.request_queue(queue_id)
    await queue.batch_add_requests([request_for(1), request_for(2), request_for(3)])
    await queue.add_request(request_for(4), forefront=True)
    second = unique_key_to_request_id('2')
    await queue.update_request(request_for(2) | {'id': second, 'handledAt': '2026-01-01T00:00:00Z'})
    await queue.delete_request(unique_key_to_request_id('3'))

    again = await queue.add_request(request_for(2))

    assert (again.request_id, again.was_already_present, again.was_already_handled) == (second, True, True)
    assert [item.unique_key for item in (await queue.list_head()).items] == ['4', '1']
    assert sorted(item.unique_key for item in (await queue.list_requests()).items) == ['1', '2', '4']
    counts = await queue.get()
    assert (counts.total_request_count, counts.handled_request_count, counts.pending_request_count) == (3, 1, 2)


async def test_a_lock_hides_a_request_from_other_clients(client, queue_id):
    ada, bob = (client.request_queue(queue_id, client_key=key) for key in ('ada', 'bob'))
    minute = timedelta(minutes=1)
    await ada.batch_add_requests([request_for(1), request_for(2)])

    async def take(queue):
        return [item.unique_key for item in (await queue.list_and_lock_head(lock_duration=minute, limit=1)).items]

    assert [await take(ada), await take(bob), await take(bob)] == [['1'], ['2'], []]
    assert (await bob.list_and_lock_head(lock_duration=minute)).queue_has_locked_requests
    first = unique_key_to_request_id('1')
    with pytest.raises(ApifyApiError, match='Another client'):
        await bob.prolong_request_lock(first, lock_duration=minute)

    await ada.delete_request_lock(first)
    assert await take(bob) == ['1']

    await bob.prolong_request_lock(first, lock_duration=timedelta(0))  # It expires now.
    assert await take(ada) == ['1']

    assert (await bob.unlock_requests()).unlocked_count == 1
    assert await take(ada) == ['2']


async def test_a_queue_tells_locked_from_pending_and_one_client_from_two(client, queue_id):
    ada, bob = (client.request_queue(queue_id, client_key=key) for key in ('ada', 'bob'))
    await ada.batch_add_requests([request_for(n) for n in range(1, 6)])
    await ada.update_request(
        request_for(3) | {'id': unique_key_to_request_id('3'), 'handledAt': '2026-01-01T00:00:00Z'}
    )
    await ada.list_and_lock_head(lock_duration=timedelta(minutes=1), limit=1)

    await ada.batch_delete_requests([{'uniqueKey': '4'}, {'id': unique_key_to_request_id('5')}])

    for states, keys in [(None, '123'), (['locked'], '1'), (['pending'], '2'), (['pending', 'locked'], '12')]:
        assert sorted(item.unique_key for item in (await ada.list_requests(filter=states)).items) == list(keys)
    head = await ada.list_head()
    assert ([item.unique_key for item in head.items], head.had_multiple_clients) == (['2'], False)
    assert (await bob.list_head()).had_multiple_clients
    assert ((queue := await ada.get()).had_multiple_clients, queue.total_request_count) == (True, 3)
    assert (queue.stats.write_count, queue.stats.delete_count, queue.stats.read_count) == (7, 2, 7)
