"""A worker that asks for Apify Proxy when the user has no password for it."""

import asyncio
import base64
import json
import socket

import aiohttp
import pytest

from spawn_workers.emulator.runs.direct_proxy import DirectProxy

PYTHON = """
import asyncio, impit
from apify import Actor

async def main():
    async with Actor:
        proxy = await (await Actor.create_proxy_configuration(groups=['RESIDENTIAL'])).new_url()
        reply = impit.get((await Actor.get_input())['url'], proxy=proxy)
        await Actor.push_data({'proxy': proxy, 'status': reply.status_code})

asyncio.run(main())
"""
JAVASCRIPT = """
const { Actor } = require('apify');
const { gotScraping } = require('@crawlee/utils');

Actor.main(async () => {
    const proxy = await (await Actor.createProxyConfiguration({ checkAccess: true })).newUrl();
    const reply = await gotScraping({ url: (await Actor.getInput()).url, proxyUrl: proxy });
    await Actor.pushData({ proxy, status: reply.statusCode });
});
"""


@pytest.fixture
def _nothing_at_apifys_address(monkeypatch):
    """Keep an SDK on loopback even if the emulator failed to redirect it."""
    with socket.socket() as nobody:
        nobody.bind(('127.0.0.1', 0))
        port = nobody.getsockname()[1]
        monkeypatch.setenv('APIFY_PROXY_HOSTNAME', '127.0.0.1')
        monkeypatch.setenv('APIFY_PROXY_PORT', str(port))
        monkeypatch.setenv('APIFY_PROXY_STATUS_URL', f'http://127.0.0.1:{port}')
        yield


@pytest.mark.usefixtures('_nothing_at_apifys_address')
async def test_both_sdks_go_direct_with_one_warning(platform, client, site, js_worker, tmp_path, warnings):
    (tmp_path / 'node_modules').symlink_to(js_worker / 'node_modules')
    for file, source in {'main.py': PYTHON, 'main.js': JAVASCRIPT}.items():
        (folder := tmp_path / file).mkdir()
        (folder / file).write_text(source)
        [url] = site.urls(1)

        run = await client.actor(platform.add_actor(folder)).call(run_input={'url': url}, logger=None)

        log = platform.log_path(run.id).read_text()
        assert run.status == 'SUCCEEDED' and 'access check' not in log, log
        [row] = (await client.dataset(run.default_dataset_id).list_items()).items
        assert row['status'] == 200 and '@127.0.0.1:' in row['proxy']
        [visit] = site.visits_to([url])
        assert 'proxy-authorization' not in visit.headers
    assert ["this machine's own address" in warning for warning in warnings] == [True]


@pytest.mark.parametrize(('password', 'uses_proxy'), [('', False), ('secret', True)])
async def test_scrapy_is_told_not_to_use_the_proxy(platform, client, tmp_path, monkeypatch, password, uses_proxy):
    monkeypatch.setenv('APIFY_PROXY_PASSWORD', password)
    schema = {'properties': {'proxy': {'type': 'object', 'default': {'useApifyProxy': True}}}}
    for name, text in {'main.py': '', 'scrapy.cfg': '', 'INPUT_SCHEMA.json': json.dumps(schema)}.items():
        (tmp_path / name).write_text(text)

    run = await client.actor(platform.add_actor(tmp_path)).start()

    given = (await client.run(run.id).key_value_store().get_record('INPUT'))['value']
    assert given == {'proxy': {'useApifyProxy': uses_proxy}}


async def test_the_proxy_tunnels_relays_and_needs_its_password(site):
    posted, tunnelled, refused = site.urls(3)
    async with DirectProxy(lambda _: None) as proxy, aiohttp.ClientSession() as http:
        port = proxy.variables()['APIFY_PROXY_PORT']
        right, wrong = (f'http://auto:{password}@127.0.0.1:{port}' for password in (proxy.password, 'wrong'))

        assert (await http.post(posted, data=b'q' * 200_000, proxy=right)).status == 200
        assert (await http.get(refused, proxy=wrong)).status == 407
        with socket.socket() as nobody:
            nobody.bind(('127.0.0.1', 0))
            assert (await http.get(f'http://127.0.0.1:{nobody.getsockname()[1]}', proxy=right)).status == 502

        reader, writer = await asyncio.open_connection('127.0.0.1', port)
        login = base64.b64encode(f'auto:{proxy.password}'.encode()).decode()
        writer.write(
            f'CONNECT 127.0.0.1:{site.server_port} HTTP/1.1\r\nProxy-Authorization: Basic {login}\r\n\r\n'.encode()
        )
        assert b' 200 ' in await reader.readuntil(b'\r\n\r\n')
        writer.write(f'GET {site.title(tunnelled)} HTTP/1.0\r\n\r\n'.encode())
        assert site.title(tunnelled).encode() in await reader.read()
        writer.close()

    assert [len(visit.body) for visit in site.visits_to([posted, tunnelled, refused])] == [200_000, 0]
