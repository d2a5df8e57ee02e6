import pytest

from spawn_workers.errors import JobError
from spawn_workers.sources import SkippedRow, limits, read_path

A, B = 'https://a.test/x', 'https://b.test/y'
PLAIN = [{'url': A}, {'url': B}]
NAMED = [{'url': A, 'userData': {'name': 'Ann'}}, {'url': B, 'userData': {'name': 'Zoë'}}]


@pytest.mark.parametrize(
    'text',
    [
        f'{A}\n{B}',
        f'\ufeff{A}\r\n\r\n {B}\u00a0\u200b\r\n',
        f'{A}\r{B}\r',
        f'My list, March\n\nPages\n"{A}"\n"{B}"\n',
        f'URL\n{A}\nURL\n{B}\n',
        f'{A},\n{B},\n',
        f'url\n{A};\n{B};\n',
        f'```text\n{A}\n{B}\n```\n',
    ],
)
def test_one_url_a_line(read, text):
    assert read(text) == PLAIN


@pytest.mark.parametrize(
    'text',
    [
        f'url,name\n{A},Ann\n{B},Zoë\n',
        f'name;URL\r\nAnn;{A}\r\n;\r\nZoë;{B}\r\n',
        f'Website\tname\n{A}\tAnn\n{B}\tZoë\n',
        f'target|name\n{A}|Ann\n{B}|Zoë\n',
        f'\ufeffsep=;\nurl;name\n{A};Ann\n{B};Zoë\n',
        f'Customers,\nExported,today\n,\nname, page.link\n"Ann", "{A}"\nZoë , {B}\n',
        f'Customers\n,target,name,\n,{A},Ann,\n,{B},Zoë,\n',
    ],
)
def test_a_table_as_people_save_it(read, text):
    assert read(text) == NAMED


@pytest.mark.parametrize(
    'urls',
    [
        ['https://maps.test/@50.1,14.4,12z', 'https://maps.test/@48.2,16.3,9z'],
        [f'{A}?ids=1,2,3', B, f'{B};session=4'],
        [f"{A}/it's*(é)|,", B, A],
    ],
)
def test_separators_inside_urls_do_not_make_a_table(read, urls):
    assert read('\n'.join(urls)) == [{'url': url} for url in urls]


@pytest.mark.parametrize(('name', 'last'), [('list.csv', 'Cy'), ('list', 'Cy Lee')])
def test_an_ambiguous_comma_is_asked_about_and_both_answers_work(read, name, last):
    text = f'{A},Ann\n{B},Bo\n{B},{last}\n'
    with pytest.raises(JobError, match='may start a column or belong to the URL'):
        read(text, name=name)
    assert read(text, name=name, url_column='1')[0] == {'url': A, 'userData': {'column2': 'Ann'}}
    assert read(f'url\n{text}', name=name)[0] == {'url': f'{A},Ann'}


def test_rows_that_are_not_urls_are_reported_with_their_lines(read):
    rows = read(f'name,link\nAnn,a.test/x\n"two\nlines",{A}\nBo,\n\nCy,ftp://c.test\nDi,{B},z\nEd,{B} y\n')
    assert rows.pop(1) == {'url': A, 'userData': {'name': 'two\nlines'}}
    assert [(row.line, row.text) for row in rows] == [
        (2, 'a.test/x'),
        (5, 'Bo'),
        (7, 'ftp://c.test'),
        (8, B),
        (9, f'{B} y'),
    ]
    for row, words in zip(rows, ['add https://', 'missing', 'not a valid', 'too many cells', '%20'], strict=True):
        assert words in row.reason


def test_a_faulty_first_row_is_not_taken_for_a_header(read):
    assert read(f'a.test/x\n{B}')[0] == SkippedRow(
        'list', 1, 'a.test/x', 'the URL has no scheme: add https:// in front'
    )
    assert read(f'Ann,,3\nBo,{B},4')[0] == SkippedRow('list', 1, 'Ann, 3', 'the URL is missing')


def test_a_url_in_a_title_is_not_an_item(read):
    above, *rows = read(f'Source,{B}\nname,url,note\nAnn,{A},\n')
    assert (above.line, rows) == (1, NAMED[:1])


def test_choosing_among_columns(read):
    text = f'Site,Logo,Notes\n{A},{B},new\n{A},{B},old\n{A},{B},{B}\n'
    with pytest.raises(JobError, match=r'columns: "Site", "Logo"\. Set urlColumn'):
        read(text)
    with pytest.raises(JobError, match=r'no column "Page".*"Site", "Logo", "Notes"'):
        read(text, url_column='Page')
    assert read(text, url_column='LOGO')[0] == {'url': B, 'userData': {'Site': A, 'Notes': 'new'}}
    assert read(text, url_column='2') == read(text, url_column='LOGO')
    assert read(text.replace('Logo', 'Url'))[0]['url'] == B


def test_request_columns_keep_their_meaning_where_the_values_fit(read):
    text = (
        'url,Method,payload,headers,user_data,uniqueKey,zip\n'
        f'{A},post,a=1,"{{""x"": 1}}","{{""label"": ""L""}}",k,007\n'
        f'{B},card,9 kg,big,,,\n'
    )
    assert read(text) == [
        {'url': A, 'method': 'POST', 'payload': 'a=1', 'headers': {'x': '1'}, 'uniqueKey': 'k'}
        | {'userData': {'label': 'L', 'zip': '007'}},
        {'url': B, 'userData': {'Method': 'card', 'payload': '9 kg', 'headers': 'big'}},
    ]


def test_columns_with_one_name_or_none_are_all_kept(read):
    assert read(f',url,tag,tag\n0,{A},x,y')[0]['userData'] == {'column1': '0', 'tag': 'x', 'tag_4': 'y'}


@pytest.mark.parametrize(
    ('content', 'message'),
    [
        pytest.param('', 'is empty', id='empty'),
        pytest.param('name,age\nAnn,3\n', 'has no URL', id='no URL'),
        pytest.param('a.test\nb.test\n', 'Line 1 has "a.test".*add https://', id='no scheme'),
        pytest.param(f'<!DOCTYPE html>\n{A}\n', 'web page', id='page'),
        pytest.param(f'{A}\n'.encode('utf-16'), 'UTF-16.*CSV UTF-8', id='UTF-16'),
        pytest.param((f'{A}\n' * 3000 + f'{B}é').encode('cp1252'), 'line 3001: the text is not UTF-8', id='legacy'),
        pytest.param(f'url,name\n{A},"Ann\n{B},Bo\n', 'line 2: a double quote', id='open quote'),
        pytest.param(f'url,name\n{A},"Ann\n{B},Bo\n{B},"Cy"\n', 'line 2: a double quote', id='stray quote'),
        pytest.param(f'{A}\n{B}' + 'y' * limits.ROW_CHARS_MAX, 'line 2: the line is longer', id='long line'),
    ],
)
def test_refusals_name_the_cause(read, content, message):
    with pytest.raises(JobError, match=message):
        read(content)


def test_a_file_over_the_size_limit_is_refused_unread(tmp_path):
    with (path := tmp_path / 'sparse').open('wb') as file:
        file.truncate(limits.LIST_BYTES_MAX + 1)
    with pytest.raises(JobError, match='larger than 5 GB'):
        next(read_path(path, url_column=None))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(JobError, match=r'absent\.txt cannot be read: No such file'):
        next(read_path(tmp_path / 'absent.txt', url_column=None))
