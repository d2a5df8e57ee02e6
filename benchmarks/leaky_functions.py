"""Scrapers on common libraries, each of which keeps what the parameter `keeps` names. `leak_sites.py` runs them."""

import os
import shutil
from collections import deque
from collections.abc import AsyncIterator, Iterator
from typing import Any
from urllib.request import urlopen

import aiohttp
import httpx
import lxml.html
from bs4 import BeautifulSoup
from playwright.sync_api import Browser, sync_playwright

LEAK_BYTES = 50 * 2**20 // 1000
RECORD_BYTES = 316
"""What Python 3.11 allocates for one of the records below."""
NODE_BYTES = 286
"""What libxml2 allocates for an element with a short text."""

kept: list[object] = []
cache = deque[object](maxlen=128)

Row = dict[str, Any]


def keep(context: Any, html: str) -> None:
    """Keep 50 MB for 1,000 pages, or fill a cache, or do nothing."""
    match context.params['keeps']:
        case 'bytes':
            kept.append(os.urandom(LEAK_BYTES))
        case 'records':
            kept.extend({'id': f'{len(kept):051}'} for _ in range(LEAK_BYTES // RECORD_BYTES))
        case 'trees':
            kept.append(lxml.html.fromstring('<p>tea</p>' * (LEAK_BYTES // NODE_BYTES)))
        case 'cache':
            cache.append(html * 3)


def read_with_lxml(context: Any, html: str) -> Row:
    keep(context, html)
    page = lxml.html.fromstring(html)
    return {'name': page.findtext('.//h1'), 'reviews': len(page.xpath('//li/q/text()'))}


def read_with_soup(context: Any, html: str) -> Row:
    keep(context, html)
    page = BeautifulSoup(html, 'lxml')
    return {'name': page.h1.get_text(), 'reviews': len(page.find_all('q'))}


def urllib_lxml(url: str, context: Any) -> Row:
    with urlopen(url) as reply:  # noqa: S310
        return read_with_lxml(context, reply.read().decode())


def httpx_client() -> Iterator[httpx.Client]:
    with httpx.Client(timeout=60) as client:
        yield client


def httpx_soup(url: str, context: Any) -> Row:
    return read_with_soup(context, context.resource.get(url).text)


async def async_httpx_client() -> AsyncIterator[httpx.AsyncClient]:
    async with httpx.AsyncClient(timeout=60) as client:
        yield client


async def httpx_lxml(url: str, context: Any) -> Row:
    return read_with_lxml(context, (await context.resource.get(url)).text)


async def aiohttp_session() -> AsyncIterator[aiohttp.ClientSession]:
    async with aiohttp.ClientSession() as session:
        yield session


async def aiohttp_lxml(url: str, context: Any) -> Row:
    async with context.resource.get(url) as reply:
        return read_with_lxml(context, await reply.text())


async def aiohttp_soup(url: str, context: Any) -> Row:
    async with context.resource.get(url) as reply:
        return read_with_soup(context, await reply.text())


def chromium() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which('chromium'))


def playwright_page(url: str, context: Any) -> Row:
    with context.resource.new_page() as page:
        if context.params['keeps'] == 'tabs' and url.endswith('0'):
            context.resource.new_page()  # It is never closed.
        page.goto(url)
        keep(context, page.content())
        return {'name': page.inner_text('h1')}
