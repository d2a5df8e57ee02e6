import pytest

from spawn_workers.sources import SkippedRow

A, B = 'https://a.test/x', 'https://b.test/y'
RECORD = f'{{"url": "{A}"}}'


def unread(rows):
    return [row.was_meant_as_item for row in rows if isinstance(row, SkippedRow)]


@pytest.mark.parametrize(
    'line',
    [
        'htp://b.test',
        'https//b.test',
        'https:b.test',
        'https://',
        'ftp://b.test',
        'https://b.test:99999',
        'https://b .test/y',
        'www.b,test',
        'b..test',
        '10.0.0.1',
        'localhost:3000',
        '/shop/boots',
        '=A2&"z"',
        f'<{B}>',
        f'1. {B}',
        'b.test was down',
    ],
)
def test_a_malformed_url_is_unread(read, line):
    assert unread(read(f'{A}\n{line}\n{A}\n{A}')) == [True]


@pytest.mark.parametrize(
    'text',
    [
        f'{RECORD}\n{RECORD},\n',
        f'{RECORD}\n{{"url": \n',
        f'{RECORD}\n{{"url": ["{B}"]}}\n',
        f'{RECORD}\n{{"requestsFromUrl": "{B}"}}\n',
        f'url,name\n{A},Ann\n{B},Bo,Lee\n',
        f',{B}\nname,url,n\nAnn,{A},1\n',
    ],
)
def test_a_broken_row_is_unread(read, text):
    assert unread(read(text)) == [True]


@pytest.mark.parametrize(
    'line', ['Shoes', '=== Batch 2 ===', 'Part 1.2: men / women', '// later', 'N/A', '---', 'URLs:']
)
def test_a_heading_is_not_unread(read, line):
    assert unread(read(f'{A}\n{line}\n{B}')) == [False]


@pytest.mark.parametrize(
    'text', [f'url,logo\n{A},\n,{B}\n', f'{RECORD}\n{{"logo": "{B}"}}', f'{RECORD}\nShoes', f'acme.berlin\n{B}']
)
def test_a_row_without_a_url_is_not_unread(read, text):
    assert unread(read(text)) == [False]


def test_plain_items(read):
    rows = read('Terms,2026\nterm,n\npizza,1\n,2\nfish,chips,3\n', plain=True, url_column='term')
    assert unread(rows) == [False, False, True]
    assert unread(read('["pizza", [1]]', plain=True)) == [True]


def test_a_link_that_a_worker_found_is_no_line_of_the_list():
    assert not SkippedRow(A, 0, 'https://b.test:99999', "the URL's host or port is not valid").was_meant_as_item
