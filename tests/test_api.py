"""The API module over real HTTP, against a server that misbehaves."""

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from spawn_workers.apify_api.client import Api, ApiError
from spawn_workers.environment import api_link_headers

TOKEN = 'the-users-token'


@pytest.fixture
async def scripted():
    """An `Api` whose server gives the queued replies in turn, and the requests that it got."""
    replies, requests = [], []

    async def handle(request):
        requests.append((request.path, request.headers, await request.read()))
        if (reply := replies.pop(0)) is None:
            request.transport.close()
        return web.Response() if reply is None else reply

    app = web.Application()
    app.router.add_route('*', '/{path:.*}', handle)
    async with Server(app, host='127.0.0.1') as server:
        yield Api(str(server.make_url('')), TOKEN), replies, requests


@pytest.mark.parametrize('status', [500, None])
async def test_a_start_or_a_push_is_sent_once(status, scripted):
    api, replies, requests = scripted
    for call in (
        api.start('actors/a', b'{}', {}, 'idempotency-key'),
        api.push('d', [b'{"n":1.0}', b'{"#big":12345678901234567890}']),
    ):
        replies.append(status and web.Response(status=status))
        with pytest.raises(ApiError) as caught:
            await call
        assert caught.value.may_have_succeeded
    (_, headers, _), (_, _, body) = requests
    assert headers['User-Agent'] == 'idempotency-key'
    assert body == b'[{"n":1.0},{"#big":12345678901234567890}]'


async def test_a_read_is_repeated_until_its_reply_is_whole(scripted):
    api, replies, _ = scripted
    replies += [web.Response(body=b'{"n":1}\n{"n"'), web.Response(body=b'{"n":1}\n{}\n{"n":2}')]
    assert await api.read('d', 0, 10) == [b'{"n":1}', b'{}', b'{"n":2}']


@pytest.mark.parametrize(('bytes_max', 'count'), [(1_000_000, 3), (10, 1)])
async def test_a_read_stops_at_its_size_but_gives_at_least_a_row(bytes_max, count, scripted):
    api, replies, _ = scripted
    row = b'{"text":"%s"}' % (b'x' * 300_000)
    replies.append(web.Response(body=(row + b'\n') * 40))
    assert await api.read('d', 0, 40, bytes_max) == [row] * count


async def test_tokens_are_masked_in_logs_messages_and_errors(scripted):
    api, replies, _ = scripted
    replies += [
        web.Response(text='filler\n' * 50_000 + f'\x1b[31mGET /?token={TOKEN}\x1b[0m\napify_api_other\n'),
        web.json_response({'data': {'id': 'r', 'statusMessage': f'using {TOKEN}'}}),
        web.json_response({'error': {'type': 'token-not-valid', 'message': f'{TOKEN} is wrong'}}, status=401),
    ]
    assert (await api.log_tail('r'))[-2:] == ['GET /?token=***', '***']
    assert (await api.run('r')).raw['statusMessage'] == 'using ***'
    with pytest.raises(ApiError, match=r'^\*\*\* is wrong .* copy it again'):
        await api.get('users/me')


def test_only_links_to_the_api_get_the_token():
    headers = api_link_headers(TOKEN, 'https://api.apify.test')
    assert headers('https://api.apify.test/v2/key-value-stores/s/records/list') == {'Authorization': f'Bearer {TOKEN}'}
    assert headers('https://api.apify.test.lists.test/v2/list') == {}
