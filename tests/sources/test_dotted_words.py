import json

import pytest

from spawn_workers.errors import JobError
from spawn_workers.sources import RecordReader

A, B = 'https://a.test/x', 'https://b.test/y'
HOMES = ['https://a.test', 'https://b.test']


def urls(rows):
    return [row['url'] for row in rows]


@pytest.mark.parametrize(
    ('text', 'right'),
    [
        (f'og.canonical\n{A}\n{B}', [A, B]),
        (f'Export\nid,og.canonical\n1,{A}\n2,{B}', [A, B]),
        (f'metadata.source,metadata.title\n{A},one\n{B},two', [A, B]),
        (f'user.name,profile\njo.bloggs,{A}\nal.smith,{B}', [A, B]),
        (f'Export\nuser.name,Link\njo.bloggs,{A}\nal.smith,{B}', [A, B]),
        ('company.domain\na.test\nb.test', HOMES),
        ('name,company.web\nAnn,a.test\nBo,b.test', HOMES),
        ('rank,company.web\n1,a.test\n2,b.test', HOMES),
        ('company.website\na.test\nb.test', HOMES),
        ('company.name\na.test\nb.test', HOMES),
        ('metadata.sourceURL\na.test\nb.test', HOMES),
        (f'url.de\n{A}\n{B}', [A, B]),
        (f'company.site\n{A}\n{B}', [A, B]),
        (f'user.id,item.to\n1,{A}\n2,{B}', [A, B]),
        (f'Shops, March\n\nn,og.canonical\n1,{A}\n2,{B}', [A, B]),
    ],
)
def test_a_dotted_header_is_no_domain(read, text, right):
    assert urls(read(text, name='list.csv')) == right


@pytest.mark.parametrize('text', ['id,og.canonical', 'Export\nid,og.canonical', 'rank,company.domain'])
def test_an_export_without_rows_has_no_urls(read, text):
    with pytest.raises(JobError, match='has no URLs'):
        read(text, name='list.csv')


@pytest.mark.parametrize('domain', ['link.com', 'acme.de', 'acme.shop', 'www.acme.berlin', 'acme.berlin/shop'])
def test_a_usual_domain_is_no_header(read, domain):
    assert urls(read(f'{domain}\n{B}', name='list.csv')) == [f'https://{domain}', B]


@pytest.mark.parametrize('text', ['a.link\nb.link', 'a.berlin\nb.test', 'a.de,none\nb.test,5\nc.test,7'])
def test_a_first_domain_with_too_few_signs_of_a_name_is_read(read, text):
    assert urls(read(text, name='list.csv')) == [f'https://{line.partition(",")[0]}' for line in text.split()]


@pytest.mark.parametrize('word', ['10.0.0.1', 'report.pdf', 'metadata.source', 'og.url'])
def test_an_ip_address_a_file_and_a_field_are_no_domains(read, word):
    assert read(f'url\n{A}\n{word}')[1].text == word


def test_a_text_list_reports_the_dotted_word_that_it_took_for_a_header(read):
    skipped, item = read(f'acme.berlin\n{B}')
    assert (skipped.line, skipped.text, item) == (1, 'acme.berlin', {'url': B})


@pytest.mark.parametrize('header', ['username,profile_url\n', 'file,target\n', 'Domain,Link\n', 'Site,Website\n', ''])
def test_full_urls_beat_as_many_dotted_words(read, header):
    assert urls(read(f'{header}jo.bloggs,{A}\nal.smith,{B}\n')) == [A, B]


def test_full_urls_beat_dotted_words_in_records():
    assert RecordReader([{'username': 'jo.bloggs', 'profile_url': A}], source='people').column == 'profile_url'


@pytest.mark.parametrize(
    'text',
    [
        f'Domain,Link\na.test,\nb.test,{B}',
        f'Company domain,Site logo\na.test,{A}\nb.test,{B}',
        f'Website address,Logo\na.test,{A}\nb.test,{B}',
        f'Domain (root),Logo\na.test,{A}\nb.test,{B}',
        f'owner,profile\na.test,{A}\nb.test,none\nc.test,none',
        f'a.test,\nb.test,{B}\nc.test,x\nd.test,{B}',
    ],
)
def test_any_other_ambiguity_between_columns_is_a_question(read, text):
    with pytest.raises(JobError, match=r'several columns.*Set urlColumn'):
        read(text)
    assert urls(read(text, url_column='1'))[:2] == HOMES


def test_a_single_link_does_not_compete_with_a_column_of_sites(read):
    assert urls(read(f'Domain,Notes\na.test,{B}\nb.test,new\nc.test,old'))[:2] == HOMES


@pytest.mark.parametrize('order', [list, reversed])
def test_an_array_of_dotted_words_counts_only_without_another(read, order):
    assert urls(read(json.dumps(dict(order([('users', ['jo.bloggs']), ('pages', [A])]))))) == [A]
    assert urls(read(json.dumps({'top': ['a.test', 'b.test'] * 600}))) == HOMES * 600
    with pytest.raises(JobError, match='several lists'):
        read(json.dumps(dict(order([('domains', ['a.test']), ('logos', [A])]))))


@pytest.mark.parametrize('order', [list, reversed])
def test_the_start_urls_of_an_actor_input_beat_its_domains(read, order):
    assert urls(read(json.dumps(dict(order([('domains', ['b.test']), ('startUrls', [{'url': A}])]))))) == [A]


def test_a_long_array_of_domains_is_a_question_and_one_of_names_is_not(read):
    with pytest.raises(JobError, match=r'several lists.*Set urlColumn'):
        read(json.dumps({'top': ['a.test'] * 1001, 'pages': [A]}))
    assert urls(read(json.dumps({'users': ['jo.bloggs'] * 1001, 'pages': [A]}))) == [A]


def test_a_record_with_a_domain_is_not_taken_for_its_tags(read):
    assert urls(read(json.dumps({'url': 'a.test', 'tags': ['vue.dev']}))) == HOMES[:1]


@pytest.mark.parametrize('header', ['Firma;Webseite;Logo\n', '상호;홈페이지;로고\n', ''])
def test_www_names_a_site_in_any_language(read, header):
    text = f'{header}Ann;www.a.test;{A}\nBo;b.test;{B}\n'
    with pytest.raises(JobError, match=r'several columns.*Set urlColumn'):
        read(text)
    assert urls(read(text, url_column='2')) == ['https://www.a.test', 'https://b.test']


def test_www_names_a_site_in_an_array(read):
    with pytest.raises(JobError, match='several lists'):
        read(json.dumps({'firmen': ['www.a.test'], 'logos': [A]}))


def test_nested_urls_compete_with_dotted_words_only(read):
    def read_with(**fields):
        return urls(read(json.dumps([{'metadata': {'source': A}, **fields}])))

    assert read_with() == read_with(author='jo.bloggs') == [A]
    assert read_with(target=B) == [B]
    assert read_with(url='a.test') == read_with(domain='a.test') == HOMES[:1]
    assert urls(read(json.dumps([{'root': 'a.test', 'userData': {'from': B}}]))) == HOMES[:1]
