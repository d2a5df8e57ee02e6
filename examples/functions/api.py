"""Pages through a JSON API by its cursor, with another proxy for each attempt."""

from __future__ import annotations

import os
import zlib
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Any

import httpx

if TYPE_CHECKING:
    from spawn_workers import Context


async def clients(params: dict[str, Any]) -> AsyncIterator[dict[str, httpx.AsyncClient]]:
    """The setup: a client for each proxy. Without a token it raises, which stops the job before any request."""
    headers = {'Authorization': f'Bearer {os.environ["API_TOKEN"]}'}
    async with AsyncExitStack() as stack:
        yield {
            proxy: await stack.enter_async_context(httpx.AsyncClient(proxy=proxy, headers=headers, timeout=30))
            for proxy in params['proxies']
        }


async def fetch(url: str, context: Context) -> list[dict[str, Any]]:
    cursor = context.user_data.get('cursor')
    address = httpx.URL(url).copy_set_param('cursor', cursor) if cursor else url

    # The checksum spreads the pages over the proxies, and each further attempt takes the next one.
    proxies = context.params['proxies']
    proxy = proxies[(zlib.crc32(str(address).encode()) + context.attempt) % len(proxies)]

    response = await context.resource[proxy].get(address)
    answer = response.raise_for_status().json()  # Let a 429 through: the job waits for its Retry-After.
    if answer['next_cursor']:
        context.next_page(cursor=answer['next_cursor'])
    return answer['results']
