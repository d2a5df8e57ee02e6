"""Which row is the header and which column has the URLs, and when the job must not decide."""

import json

import pytest
from test_workbooks import saved, workbook

from spawn_workers.errors import JobError

A, B = 'https://a.test/x', 'https://b.test/y'


@pytest.fixture(params=[',', ';', '\t', 'xlsx'])
def table(request, read):
    def save_and_read(rows, **options):
        if request.param == 'xlsx':
            return read(saved(workbook(S=[[cell or None for cell in row] for row in rows])), **options)
        return read(''.join(request.param.join(row) + '\n' for row in rows), name='list.csv', **options)

    return save_and_read


@pytest.mark.parametrize('names', [['price', 'name'], ['price'], ['0'], ['0', '2'], ['2025', 'image link']])
@pytest.mark.parametrize('url', [A, 'a.test/x'])
@pytest.mark.parametrize('url_column', [None, '1'])
def test_a_header_may_begin_with_an_empty_cell(table, names, url, url_column):
    rows = table([['', *names], *[[url, *['3'] * len(names)]] * 2], url_column=url_column)
    assert rows == [{'url': A, 'userData': dict.fromkeys(names, '3')}] * 2


@pytest.mark.parametrize('row', [['shoes', A, '3'], [A, 'shoes', '3']])
@pytest.mark.parametrize('title', [[], [['Prices']]])
def test_an_index_may_have_two_levels(table, row, title):
    [item] = table([*title, ['', '', 'price'], row])
    assert (item['url'], item['userData']['price']) == (A, '3')


def test_plain_items_may_be_an_index(table):
    rows = table([['', 'price', 'size'], ['boots', '3', '44']], plain=True, url_column='1')
    assert rows == [{'text': 'boots', 'userData': {'price': '3', 'size': '44'}}]


@pytest.mark.parametrize(
    'feeds',
    [
        [f'feed:{A}'] * 4 + [A],
        [f'feed:{A}'] * 5,
        ['feed://a.test/rss'] * 5,
        ['a.test/rss'] * 5,
        ['a.test'] * 5,
        [A, 'none', 'none', 'none', A],
        [A, '', '', '', ''],
        [f'<{A}>'] * 5,
    ],
)
@pytest.mark.parametrize('order', [list, reversed])
@pytest.mark.parametrize('header', [[], [['Name', 'Feed', 'Icon']]])
def test_two_columns_that_may_be_the_list_are_a_question(table, feeds, order, header):
    rows = [*header, *(['Site', feed, f'{B}.ico'] for feed in feeds)]
    with pytest.raises(JobError, match=r'several columns.*Set urlColumn|may start a column.*set urlColumn'):
        table([list(order(row)) for row in rows])


def test_two_fields_that_may_be_the_list_are_a_question(read):
    with pytest.raises(JobError, match=r'several columns.*Set urlColumn'):
        read(json.dumps([{'feed': f'feed:{A}', 'icon': B}] * 3))


def test_a_few_links_among_notes_do_not_compete(table):
    assert [row['url'] for row in table([[A, note] for note in [B, B, f'see {B}', *['sold out'] * 20]])] == [A] * 23


NAMES = [
    ['john.smith', 'mary.jones', 'bo.miller'],
    ['john.smith', 'anna.li', 'tom.brown', 'bo.wu'],
    ['John.Smith'],
    ['john.smith/notes', 'docs.old/a.txt'],
    ['setup.py', 'README.md', 'run.sh'],
    ['song.flac', 'backup.tar.gz', 'notes.odt'],
    ['Acme.Inc', 'Globex.Ltd', 'St.Louis'],
    ['Booking.com', 'Acme Ltd', 'Amazon.com', 'Globex'],
]


@pytest.mark.parametrize('names', NAMES)
@pytest.mark.parametrize('header', [[], [['name', 'city']]])
def test_a_table_of_names_is_refused(table, names, header):
    with pytest.raises(JobError, match=r'has no URLs.*urlColumn.*plainItems'):
        table([*header, *([name, 'New York'] for name in names)])


@pytest.mark.parametrize('names', NAMES)
@pytest.mark.parametrize(
    'save',
    [
        '\n'.join,
        json.dumps,
        lambda names: json.dumps({'users': names}),
        lambda names: json.dumps([{'user': name} for name in names]),
    ],
)
def test_a_list_of_names_is_refused(read, names, save):
    with pytest.raises(JobError, match='plainItems'):
        read(save(names))


@pytest.mark.parametrize('domain', ['a.agency', 'a.co.za', 'A.COM', 'пример.рф', 'a.xn--p1ai', 'www.a.corp', 'a.de/X'])
def test_any_real_ending_makes_a_domain(read, domain):
    assert read(domain) == [{'url': f'https://{domain}'}]


@pytest.mark.parametrize(
    ('text', 'url_column'),
    [('url\nwiki.corp', None), ('wiki.corp', '1'), ('["wiki.corp"]', '1'), ('{"hosts": ["wiki.corp"]}', 'hosts')],
)
def test_the_user_may_say_that_a_column_has_domains(read, text, url_column):
    assert read(text, url_column=url_column) == [{'url': 'https://wiki.corp'}]


SITE_HEADERS = [
    'rival.test/ Landing Page',
    'www.rival.test/ URL',
    'rival.test/: URL',
    'rival.test/blog/ Top result',
    'rival.test/blog Landing Page',
    'https://rival.test/ Landing Page',
    'https://www.rival.test/: URL',
    'rival.test (pages)',
]


@pytest.mark.parametrize('name', SITE_HEADERS)
@pytest.mark.parametrize('is_given', [False, True])
def test_a_header_that_names_a_site_is_no_item(table, name, is_given):
    options = {'url_column': name if is_given else None}
    assert table([[name], [A], [B]], **options) == [{'url': A}, {'url': B}]
    for other in ('Keyword', 'Volume', 'rival.test/ Position'):
        right = [{'url': url, 'userData': {other: '7'}} for url in (A, B)]
        assert table([[other, name], ['7', A], ['7', B]], **options) == right
        assert table([[name, other], [A, '7'], [B, '7']], **options) == right


def test_a_header_that_names_a_site_may_be_in_any_language(table):
    rows = table([['https://rival.test/ Zielseite', 'Volumen'], [A, '7']])
    assert rows == [{'url': A, 'userData': {'Volumen': '7'}}]


def test_two_sites_in_a_header_are_a_question(table):
    with pytest.raises(JobError, match=r'"us.test/ URL", "rival.test/ URL"\. Set urlColumn'):
        table([['Keyword', 'us.test/ URL', 'rival.test/ URL'], ['boots', A, B]])


@pytest.mark.parametrize(
    'first', ['https://a.test/wiki/Main Page', 'a.test/Annual Report.pdf', 'https://a.test/ b.pdf']
)
def test_a_first_url_with_a_space_is_an_item(table, first):
    assert [row['url'].count('%20') for row in table([[first], [A], [B]])] == [1, 0, 0]


@pytest.mark.parametrize('line', ['127.0.0.1:81/p/9', 'htp://a.test/z', 'https:/a.test/z', 'a..test/z'])
def test_a_misspelt_first_address_is_read_as_it_is_further_down(table, line):
    first, *_ = table([[line], [A], [B]])
    *_, last = table([[A], [B], [line]])
    assert first == last or (first.text, first.reason, first.was_meant_as_item) == (last.text, last.reason, True)


def test_a_misspelt_first_address_beside_other_cells_is_no_header(table):
    first, *others = table([['a..test/z', 'red'], [A, 'green'], [B, 'blue']])
    assert (first.text, first.was_meant_as_item, len(others)) == ('a..test/z', True, 2)


def test_a_name_that_is_like_an_address_is_a_header_beside_another_name(table):
    assert table([['og:image/0', 'sku'], [A, 'x']]) == [{'url': A, 'userData': {'sku': 'x'}}]


@pytest.mark.parametrize('name', ['request/url', 'offers/items/0/link'])
def test_a_flattened_field_is_a_header(table, name):
    assert table([[name], [A], [B]]) == [{'url': A}, {'url': B}]
