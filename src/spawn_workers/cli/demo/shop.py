"""The demo's scraper, with a leak and a crash for the job to find."""

import os
import re
from urllib.request import urlopen

THUMBNAIL_BYTES = 190 * 1024

thumbnails: dict[str, bytes] = {}


def scrape(url: str) -> dict[str, object]:
    with urlopen(url, timeout=30) as reply:  # noqa: S310
        page = reply.read().decode()
    thumbnails[url] = os.urandom(THUMBNAIL_BYTES)  # The leak: a cache that is never emptied.
    name, price = re.findall(r'>([^<]+)</', page)
    if price == 'on request':
        os._exit(1)  # The crash, as sudden as one in a native library.
    return {'name': name, 'price': float(price)}
