"""Relative links are resolved as the standard library resolves them."""

import random
from urllib.parse import urljoin

from spawn_workers.sources.urls import join

BASES = [
    'https://shop.test',
    'http://Shop.test:8080/a/b?c=/d#e',
    'https://shop.test?page=2',
    'https://me:secret@shop.test/a/',
    'https://bücher.test/a',
    'HTTPS://shop.test/a',
]


def test_any_link_gives_what_urljoin_gives():
    chance, parts = random.Random(1), ['/', '/', '/', 'a', 'b-1', '.', '..', '?', 'x=1', '&', '#', ';', '%2F', ':', 'ü']
    for _ in range(20_000):
        base, link = chance.choice(BASES), ''.join(chance.choices(parts, k=chance.randint(1, 6)))
        assert join(base, link) == urljoin(base, link), (base, link)
