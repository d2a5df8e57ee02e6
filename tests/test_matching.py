"""Which item a name stands for, and which field of a run's rows names the items."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spawn_workers.ranges.core.evidence import Evidence
from spawn_workers.ranges.delivery.row_count import RowCount
from spawn_workers.rows.index import ItemIndex
from spawn_workers.rows.match_field import find_field
from spawn_workers.rows.names import normalised

URLS = [f'https://shop.test/p?id={number}' for number in range(40)]
IDS = [str(number) for number in range(1, 41)]
SHUFFLED = random.Random(1).sample(range(40), 40)


def index_of(names):
    index = ItemIndex()
    index.add(names)
    return index


def positions(names, name):
    [match] = index_of(names).find([name])
    return match and match.positions


@pytest.mark.parametrize(
    ('item', 'name'),
    [
        ('http://shop.test/a', 'https://www.shop.test/a/'),
        ('https://Shop.test:443/a#top', 'https://shop.test/a'),
        ('https://shop.test/caf%C3%A9?q=a+b', 'https://shop.test/café?q=a%20b'),
        ('https://bücher.test', 'https://xn--bcher-kva.test/'),
        ('https://shop.test/x/../a?b=1&c=2', 'https://shop.test/a?c=2&b=1'),
    ],
)
def test_a_url_matches_however_it_is_spelt(item, name):
    assert positions(['https://other.test', item], name) == [1]


@pytest.mark.parametrize(
    'name',
    ['https://shop.test/a?id=2', 'https://shop.test/a', 'https://shop.test/A?id=1', 'https://shop.test:81/a?id=1'],
)
def test_another_query_path_or_port_is_another_item(name):
    assert positions(['https://shop.test/a?id=1'], name) is None


@settings(derandomize=True, deadline=None, database=None)
@given(st.from_regex(r'https?://(www\.)?[a-c0-9-]{1,3}\.test(/[aB0_.~-]{0,3}){0,3}', fullmatch=True))
def test_the_short_cut_for_plain_urls_agrees_with_the_library(url):
    assert normalised(url) == normalised(f'{url}#top')


def test_an_exact_match_wins_over_a_normalised_one():
    names = ['https://www.shop.test/', 'https://shop.test/']
    assert [positions(names, name) for name in (*names, 'http://shop.test')] == [[0], [1], [0, 1]]


@pytest.mark.parametrize(
    ('items', 'row', 'field'),
    [
        pytest.param(URLS, lambda n: {'page': {'address': URLS[n]}}, 'page.address', id='any name'),
        pytest.param(URLS, lambda n: {'url': URLS[n], 'inputUrl': URLS[n]}, 'inputUrl', id='the input first'),
        pytest.param(URLS, lambda n: {'url': URLS[SHUFFLED[n]]}, 'url', id='any order'),
        pytest.param(IDS[::-1], lambda n: {'id': 40 - n}, 'id', id='an id'),
        pytest.param(IDS, lambda n: {'input': n + 1}, 'input', id='a number under a telling name'),
        pytest.param(IDS, lambda n: {'id': n + 1}, None, id='an id that may count the rows'),
        pytest.param(IDS[:10], lambda n: {'position': n % 10 + 1}, None, id='a position on a page'),
        pytest.param(IDS[:10], lambda n: {'searchRank': n // 4 + 1}, None, id='a rank'),
        pytest.param(URLS, lambda n: {'site': URLS[0]}, None, id='a constant'),
        pytest.param(IDS, lambda n: {'position': n + 1}, None, id='a counter'),
        pytest.param(IDS, lambda n: {'price': SHUFFLED[n] + 1}, None, id='a price'),
        pytest.param(URLS, lambda n: {'more': URLS[n + 1] if n < 39 else None}, None, id='a neighbour'),
        pytest.param(URLS, lambda n: {'related': URLS[SHUFFLED[n]]}, None, id='a related page'),
    ],
)
def test_a_field_is_taken_only_if_chance_does_not_explain_its_values(items, row, field):
    assert find_field(index_of(items), [row(number) for number in range(40)], 40).field == field


def test_an_error_row_is_a_reason_and_no_result():
    count = RowCount(index_of(URLS[:3]), bytes(3), 'url')
    count.take([{'url': URLS[0]}, {'#error': True, 'url': URLS[1], 'error': 'captcha'}])
    stats = count.stats()
    assert (list(stats.evidence), stats.lines[1]) == ([Evidence.HAS_ROW, Evidence.GAVE_UP, Evidence.SILENT], 'captcha')
