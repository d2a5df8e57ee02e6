"""Links are resolved and compared as browsers do."""

import random

import pytest
from ada_url import join_url

from spawn_workers.rows.links import read_links
from spawn_workers.runner.links import is_trap
from spawn_workers.sources.deduplication import unique_key

PAGE = 'https://shop.test/web/http://old.test/a/b?c=1'


@pytest.mark.parametrize(
    ('link', 'url'),
    [
        ('d', 'https://shop.test/web/http://old.test/a/d'),
        ('?page=2#top', 'https://shop.test/web/http://old.test/a/b?page=2'),
        ('https://Shop.test:443/a/../../b/./c', 'https://shop.test/b/c'),
        (' /café au\n lait?q=é ', 'https://shop.test/caf%C3%A9%20au%20lait?q=%C3%A9'),
        ('//Bücher.test', 'https://xn--bcher-kva.test/'),
        ('https://other.test\\@shop.test/', 'https://other.test/@shop.test/'),
        ('/#/cart', 'https://shop.test/#/cart'),
        ('/#!cart', 'https://shop.test/#!cart'),
        ('/#!', 'https://shop.test/'),
    ],
)
def test_a_link_is_resolved_as_in_a_browser(link, url):
    assert list(read_links([link], PAGE, None)) == [{'url': url}]


def test_the_shortcut_for_plain_links_agrees_with_the_parser():
    chance, parts = random.Random(1), ['/', '/', '/', 'a', 'b-1', '.', '..', '?', 'x=1', '&', '%2e', '%2F', '~', "'"]
    for _ in range(20_000):
        page = chance.choice([PAGE, 'HTTP://me:pw@Bücher.test:80?a'])
        link = '/a' * chance.randrange(2) + '/' * chance.randrange(2) + ''.join(chance.choices(parts, k=4))
        assert link.startswith('//') or list(read_links([link], page, None)) == [{'url': join_url(page, link)}]


@pytest.mark.parametrize(
    ('url', 'key'),
    [
        ('https://shop.test/a/', 'https://shop.test/a'),
        (
            'HTTPS://me:pw@Bücher.test:443/caf%c3%a9/é?b=2&utm_x=1&a=x y#/é',
            'https://me:pw@xn--bcher-kva.test/caf%C3%A9/%C3%A9?a=x+y&b=2#/é',
        ),
        ('http://shop.test:8080/a;v=1//b?', 'http://shop.test:8080/a%3Bv%3D1//b'),
        ('https://shop.test/a/./b/../c', 'https://shop.test/a/c'),
        ('https://shop.test/a;JSESSIONID=1A?PHPSESSID=2&sid=3', 'https://shop.test/a?sid=3'),
    ],
)
def test_the_key_of_a_url_is_the_one_that_index_files_hold(url, key):
    assert unique_key({'url': url}) == key


@pytest.mark.parametrize('path', ['a/a/a/a', 'a/b/a/c/a/d/a', 'page/2/' * 4, '1/' * 11])
def test_a_path_that_repeats_itself_is_a_trap(path):
    assert is_trap({'url': f'https://shop.test/{path}'})
    assert not is_trap({'url': f'https://shop.test/{path}', 'uniqueKey': 'mine'})


@pytest.mark.parametrize('path', ['docs/en/docs/en/docs', '2001/01/01/01/01', 'tiles/0/0/0/0', 'a?b=/c/c/c/c/c'])
def test_a_path_may_repeat_a_little(path):
    assert not is_trap({'url': f'https://shop.test/{path}'})
