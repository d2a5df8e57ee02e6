import gzip

import pytest

from spawn_workers.errors import JobError
from spawn_workers.sources import limits, lists, read_inline, read_link

A, B = 'https://a.test/x', 'https://b.test/y'


def sitemap(root, entries):
    return f'<?xml version="1.0"?>\n<{root} xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">\n{entries}</{root}>'


def pages(*urls):
    return sitemap('urlset', ''.join(f'<url><loc>{url}</loc></url>\n' for url in urls)).encode()


def index(*urls):
    return sitemap('sitemapindex', ''.join(f'<sitemap><loc>{url}</loc></sitemap>' for url in urls)).encode()


@pytest.mark.parametrize(
    'save', [lambda text: f'\ufeff\n{text}', lambda text: gzip.compress(f'\n{text}'.encode())], ids=['mark', 'gzip']
)
def test_only_the_pages_own_addresses_are_read(read, save):
    entries = (
        f'<url xmlns:i="i"><i:image><i:loc>{B}</i:loc></i:image><i:loc>{B}</i:loc><loc>{A}?a=1&amp;b=2</loc></url>\n'
        f'<url><loc>\n <![CDATA[{B}]]>\n</loc><link href="{A}"/><lastmod>2026</lastmod></url>\n'
        '<url><lastmod>2026</lastmod></url>\n'
    )
    first, second, skipped = read(save(sitemap('urlset', entries)))
    assert [first, second] == [{'url': f'{A}?a=1&b=2'}, {'url': B}]
    assert (first.line, skipped.line, skipped.reason) == (4, 8, 'the URL is missing')


def test_each_sitemap_of_an_index_is_read_once_and_gets_no_token(server):
    top, one, inner, two = (f'{server.url}/{name}' for name in ('top', 'one', 'inner', 'two'))
    bodies = [index(one, inner, one), pages(A), index(top, one, two), gzip.compress(pages(B))]
    server.answers = [(200, {}, body) for body in bodies]
    rows = list(read_link(top, url_column=None, headers={'Authorization': 'secret'}))
    assert [(row, row.source) for row in rows] == [({'url': A}, '127.0.0.1/…/one'), ({'url': B}, '127.0.0.1/…/two')]
    assert server.seen == [('/top', 'secret'), ('/one', None), ('/inner', None), ('/two', None)]


def test_an_entry_links_to_an_index_with_an_empty_sitemap(server):
    server.answers = [(200, {}, body) for body in (index(f'{server.url}/1', f'{server.url}/2'), pages(), pages(A))]
    entries = [{'requestsFromUrl': server.url, 'userData': {'label': 'L'}}]
    assert list(read_inline(entries, url_column=None)) == [{'url': A, 'userData': {'label': 'L'}}]


def test_a_missing_sitemap_refuses_the_list(read, server):
    server.answers = [(200, {}, pages(A)), (404, {}, b'')]
    with pytest.raises(JobError, match=r'gone\.xml cannot be downloaded.*404.*The index list leads to it'):
        read(index(f'{server.url}/one.xml', f'{server.url}/gone.xml'))


def test_indexes_end_at_a_depth_and_a_number(read, server, monkeypatch):
    server.answers = [(200, {}, index(f'{server.url}/{level}')) for level in range(9)]
    with pytest.raises(JobError, match='more than 5 levels'):
        read(index(server.url))
    assert len(server.seen) == 5
    monkeypatch.setattr(lists, 'SITEMAPS_MAX', 1)
    with pytest.raises(JobError, match='too many sitemaps'):
        read(index(f'{server.url}/1', f'{server.url}/2'))


@pytest.mark.parametrize(
    ('content', 'message'),
    [
        pytest.param(
            f'<!DOCTYPE urlset [<!ENTITY e "{A}">]><urlset><url><loc>&e;</loc></url></urlset>',
            'not a plain sitemap',
            id='entity',
        ),
        pytest.param(f'<shops><link>{A}</link></shops>', 'not a plain sitemap', id='other XML'),
        pytest.param(pages(A, B)[:-12], 'not valid XML', id='cut short'),
        pytest.param(pages(A, f'{B}?a=1&b=2;', A), 'line 4: not valid XML', id='bare ampersand'),
        pytest.param(pages(A + 'x' * 2 * limits.ROW_CHARS_MAX), 'too long', id='long'),
        pytest.param(pages('<a>' * 200), 'too deeply nested', id='deep'),
        pytest.param(pages(), 'has no URL', id='empty'),
        pytest.param(f'<urlset><url><loc>{A}?a=1&b=2</loc></url></urlset>', 'line 1: not valid XML', id='one line'),
        pytest.param(pages(A) + b'Cached', 'not valid XML', id='text after the end'),
        pytest.param('User-agent: *\nDisallow: /\n', 'robots.txt that names no sitemap', id='robots'),
    ],
)
def test_refusals_name_the_cause(read, content, message):
    with pytest.raises(JobError, match=message):
        read(content)


FEEDS = {
    'RSS': f"""<rss xmlns:atom="atom"><channel><link>https://home.test</link><image><link>{B}</link></image>
        <item><atom:link href="{B}"/><guid>{B}?id=1</guid><link> {A} </link><enclosure url="{B}"/></item>
        <item><guid>{B}</guid></item>
        <item><guid isPermaLink="false">{A}</guid></item></channel></rss>""",
    'RSS 1.0': f"""<rdf:RDF xmlns:rdf="rdf" xmlns="rss"><channel><link>https://home.test</link></channel>
        <item><link>{A}</link></item>
        <item><link>{B}</link></item>
        <item/></rdf:RDF>""",
    'Atom': f"""<feed xmlns="http://www.w3.org/2005/Atom"><link href="https://home.test"/>
        <entry><link rel="edit" href="{B}"/><source><link href="{B}"/></source><link href="{A}"/></entry>
        <entry><link rel="alternate" href="{B}"/><link rel="alternate" hreflang="de" href="{A}"/></entry>
        <entry><link rel="enclosure" href="{A}"/></entry></feed>""",
}


@pytest.mark.parametrize('feed', FEEDS.values(), ids=FEEDS)
def test_a_feed_gives_the_page_of_each_entry(read, feed):
    *items, skipped = read(feed)
    assert items == [{'url': A}, {'url': B}]
    assert (skipped.line, skipped.reason) == (4, 'the URL is missing')


def test_a_robots_txt_stands_for_the_sitemaps_that_it_names(server):
    robots = (
        f'# Sitemap: {server.url}/old\r\nUser-agent: *\r\nDisallow: /a,b\r\n\r\n'
        f'sitemap:{server.url}/index # all pages\r\nSITEMAP : /feed\r\nSitemap: {server.url}/index\r\n'
    )
    bodies = [robots.encode(), index(f'{server.url}/one'), pages(B), FEEDS['Atom'].encode()]
    server.answers = [(200, {}, body) for body in bodies]
    *items, _ = read_link(f'{server.url.replace("//", "//a:b@")}/robots.txt')
    assert [item['url'] for item in items] == [B, A, B]
    assert server.seen[1:] == [('/index', None), ('/one', None), ('/feed', None)]


def test_a_title_does_not_make_a_robots_txt(read):
    assert read(f'Sitemap: shoes\n{A}\n', name='robots.txt') == [{'url': A}]


def test_a_relative_link_in_a_feed_needs_a_base_and_is_no_domain(read):
    feed = '<feed><entry xml:base="https://a.test/"><link href="x"/></entry><entry><link href="p.aspx"/></entry></feed>'
    item, skipped = read(feed)
    assert (item, skipped.text) == ({'url': A}, 'p.aspx')


def test_an_empty_link_gives_way_to_a_permanent_one(read):
    assert read(f'<rss><channel><item><link/><guid>{A}</guid></item></channel></rss>') == [{'url': A}]


def test_a_feed_states_its_own_encoding(read):
    feed = f'<?xml version="1.0" encoding="EUC-KR"?><rss><channel><item><link>{A}가</link></item></channel></rss>'
    assert read(feed.encode('euc-kr')) == [{'url': f'{A}가'}]


def test_a_named_sitemap_may_be_a_text_list(read, server):
    server.answers = [(200, {}, f'{A}\n{B}\n'.encode())]
    assert read(f'Sitemap: {server.url}/urls.txt\n') == [{'url': A}, {'url': B}]


def test_the_addresses_of_an_index_are_limited(read, server, monkeypatch):
    monkeypatch.setattr(lists, 'SITEMAP_LINKS_CHARS_MAX', 10)
    with pytest.raises(JobError, match='too many sitemaps'):
        read(index(server.url))


def test_a_misnamed_entry_of_a_sitemap_is_not_lost(read):
    assert read(sitemap('urlset', f'<url><loc>{A}</loc></url><URL><loc>{B}</loc></URL>')) == [{'url': A}, {'url': B}]


def test_an_entry_gives_its_web_page_before_its_other_forms(read):
    pdf = f'<link rel="alternate" type="application/pdf" href="{B}"/>'
    feed = f'<feed><entry>{pdf}<link rel="alternate" type="text/html" href="{A}"/></entry><entry>{pdf}</entry></feed>'
    assert read(feed) == [{'url': A}, {'url': B}]
