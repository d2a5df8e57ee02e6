import csv
import gzip

import pytest

from spawn_workers.errors import JobError
from spawn_workers.sources import SkippedRow, check_size, limits, read_path
from spawn_workers.sources.formats import lines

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
        f'# Mine, all of them\n#{B}\n{A}  # old, but good\n  # {A}\n{B}\t# new\n',
        f'{A},{B}\n',
        f'"{A}", "{B}",',
        f'{A} {B}',
        'a.test/x\n//b.test/y',
        f'a.test/x\n{B}',
        f'{A}\n{B}\n'.encode('utf-16'),
        gzip.compress(f'{A}\n{B}'.encode(), mtime=0),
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
        f'# Mine, all\nurl,name\n{A},Ann\n# {A},Bo\n{B},Zoë\n',
        f'#url,name\n{A},Ann\n{B},Zoë\n',
        'Customers\nExported today\nname,Website\nAnn,a.test/x\nZoë,b.test/y\n',
        f'Website\tname\r\n{A}\tAnn\r\n{B}\tZoë\r\n'.encode('utf-16'),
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
        [f'{A}?also={A},{B}', f'{B}?sites=a.test,b.test', A],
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
    rows = read(
        f'name,link\nAnn,https://a.test:99999\n"two\nlines",{A}\nBo,\n\nCy,ftp://c.test\nDi,{B},z\nEd,{B} {A}\n'
    )
    assert rows.pop(1) == {'url': A, 'userData': {'name': 'two\nlines'}}
    assert [(row.line, row.text) for row in rows] == [
        (2, 'https://a.test:99999'),
        (5, 'Bo'),
        (7, 'ftp://c.test'),
        (8, B),
        (9, f'{B} {A}'),
    ]
    for row, words in zip(rows, ['port', 'missing', 'not a valid', 'too many cells', 'one URL'], strict=True):
        assert words in row.reason


def test_a_faulty_first_row_is_not_taken_for_a_header(read):
    assert read(f'htp://a.test\n{B}')[0].line == 1
    assert read('my.site\nb.test')[0] == {'url': 'https://my.site'}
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
        pytest.param('pizza\nbooking.com\nsushi\n', 'has no URL.*plainItems', id='words'),
        pytest.param('a.pdf\nb.pdf\n', 'has no URL.*plainItems', id='files'),
        pytest.param('url\npizza\n', 'Line 2 has "pizza".*plainItems', id='words under url'),
        pytest.param(f'Places, March\n{A}/@1,2\n{B}/@3,4', 'may start a column', id='title or header'),
        pytest.param(f'url,name\n{A}' + ',' * 30_000, 'line 2: more than 20,000 columns', id='wide'),
        pytest.param(gzip.compress(f'{A}\n{B}'.encode())[:-9], 'damaged or cut short', id='broken gzip'),
        pytest.param('%PDF-1.7', 'is a PDF', id='document'),
        pytest.param(f'<!DOCTYPE html>\n{A}\n', 'web page', id='page'),
        pytest.param(f'{A}\n'.encode('utf-16le'), 'utf-16le.*Set encoding', id='UTF-16'),
        pytest.param(
            (f'{A}\n' * 3000 + f'{B}é').encode('cp1252'), 'line 3001: the text is not UTF-8. Set encoding', id='legacy'
        ),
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
    with pytest.raises(JobError, match='sparse is larger than 5 GB'):
        check_size(path)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(JobError, match=r'absent\.txt cannot be read: No such file'):
        next(read_path(tmp_path / 'absent.txt', url_column=None))


@pytest.mark.parametrize('comment', ['# Places,March', '#Places, March', '# Places, links'])
def test_a_comment_is_no_header(read, comment):
    places = [f'{A}/@48.2,16.3', f'{B}/@50.1,14.4#map']
    assert [row['url'] for row in read('\n'.join([comment, *places]))] == places


def test_a_cell_may_begin_with_a_number_sign(read):
    rows = read(f'#,target,note\n#1 Pizza,"{A}","one\n# two"\n#2,{B},\n')
    assert [row['userData'] for row in rows] == [{'#': '#1 Pizza', 'note': 'one\n# two'}, {'#': '#2'}]


def test_repairs_and_the_column_are_told_once_each(read, notices):
    rows = read(f'Site,n\na.test,1\n\n{A}/My File.pdf,2\nb.test/a b,3\n')
    assert [(row.source, row.line, row['url']) for row in rows] == [
        ('list', 2, 'https://a.test'),
        ('list', 4, f'{A}/My%20File.pdf'),
        ('list', 5, 'https://b.test/a%20b'),
    ]
    assert notices == [
        'list: took the column "Site".',
        'list: put https:// in front of bare domains, first on line 2.',
        'list: wrote spaces in URLs as %20, first on line 4.',
    ]


def test_domains_compete_with_urls_for_the_column(read, notices):
    assert [row['url'] for row in read('1,a.test\n2,b.test\n')] == ['https://a.test', 'https://b.test']
    assert notices[0] == 'list: took column 2.'
    with pytest.raises(JobError, match='"Web", "Logo URL"'):
        read(f'Web,Logo URL\na.test,{B}\n')
    assert read(f'Link,Host\n{A},a.test\n')[0]['url'] == A
    assert read(f'Target,File\n{A},report.pdf\n')[0]['url'] == A


@pytest.mark.parametrize(
    'host', ['a.test:99999', 'a.test:0', '999.1.1.1', 'a..test', '[1:2]', 'a b.test', 'xn--a.test']
)
def test_a_url_that_no_crawler_can_use_is_skipped(read, host):
    assert isinstance(read(f'{A}\nhttp://{host}/x')[1], SkippedRow)


def test_flattened_columns_are_rebuilt(read):
    header = 'headers/X-Key,url,userData/label,userData/tags/0,userData/tags/1,userData/geo/lat,userData/label/x,a/b'
    request, skipped = read(f'{header}\nsecret,{A},L,x,y,1,clash,c\nsecret,,M,,,,,\n')
    user_data = {'label': 'L', 'tags': ['x', 'y'], 'geo': {'lat': '1'}, 'userData/label/x': 'clash', 'a/b': 'c'}
    assert request == {'url': A, 'headers': {'X-Key': 'secret'}, 'userData': user_data}
    assert skipped.text == 'M'


def test_encoding_applies_unless_there_is_a_byte_order_mark(read):
    text = f'url;name\n{A};Ann\n{B};Zoë\n'
    assert read(text.encode('cp1252'), encoding='latin-1') == NAMED
    assert read(text.encode('utf-16le'), encoding='UTF-16LE') == NAMED
    assert read(text.encode('utf-8-sig'), encoding='windows-1252') == NAMED


@pytest.mark.parametrize(
    ('encoding', 'name'),
    [
        ('cp949', '가게'),
        ('shift_jis', '店'),
        ('cp850', 'Zoë'),
        ('iso-2022-kr', '가게'),
        ('utf-8-sig', 'Zoë'),
        ('utf_32', 'Zoë'),
    ],
)
def test_encoding_takes_the_names_of_python(read, encoding, name):
    content = f'url,name\n{A},{name}\n'.encode(encoding)
    assert read(content, encoding=encoding) == [{'url': A, 'userData': {'name': name}}]


@pytest.mark.parametrize('encoding', ['ansi!', 'base64', 'rot13', 'idna', 'undefined', 'a\0'])
def test_a_name_that_is_no_encoding_of_text_is_refused(read, encoding):
    with pytest.raises(JobError, match=r'encoding ".*" is not known'):
        read(A, encoding=encoding)


def test_a_long_cell_leaves_the_limit_of_the_csv_module_alone(read):
    assert len(read(f'url,note\n{A},{"x" * 200_000}')[0]['userData']['note']) == 200_000
    with pytest.raises(JobError, match='line 2: a double quote'):
        read(f'url,note\n{A},"' + f'{"x" * 200_000}\n' * 11)
    assert csv.field_size_limit() < 200_000


@pytest.mark.parametrize(
    ('filler', 'message'),
    [(b'\n', 'empty lines in a row'), (b'#' * 999 + b'\n', '200 times')],
    ids=['empty', 'comments'],
)
def test_a_small_gzip_file_cannot_unpack_without_end(read, monkeypatch, filler, message):
    monkeypatch.setattr(lines, 'EMPTY_LINES_MAX', 100_000)
    monkeypatch.setattr(limits, 'UNPACKED_BYTES_ALLOWED', 1_000_000)
    packed = gzip.compress(f'{A}\n'.encode()) + gzip.compress(filler * (1_000_000 // len(filler))) * 300
    with pytest.raises(JobError, match=message):
        read(packed)


@pytest.mark.parametrize('first', ['# of reviews', '#', '# rank'])
@pytest.mark.parametrize('column', ['url', 'target'])
def test_a_header_and_a_row_may_begin_with_a_number_sign(read, first, column):
    text = f'# Mine,all,of them\n{first},{column}\n# 1 in shoes,{A}\n# later, perhaps\n# 2,\n# 3, {B}\n'
    one, skipped, three = read(text, name='list.csv')
    assert one == {'url': A, 'userData': {first: '# 1 in shoes'}}
    assert (skipped.text, three['url']) == ('# 2', B)


def test_a_cell_after_a_tab_may_begin_with_a_number_sign(read):
    rows = read(f'{A}\t# 1 in shoes\t5\n{B}\t# 2 in shoes\t6\n')
    assert rows[0] == {'url': A, 'userData': {'column2': '# 1 in shoes', 'column3': '5'}}


def test_a_header_with_a_number_sign_shows_that_a_csv_file_has_columns(read):
    assert read(f'# target,name\n{A},Ann\n{B},Zoë\n', name='list.csv') == NAMED


@pytest.mark.parametrize('note', ['200', '[200] [Shoes, red]', '2026-01-05 10:00'])
def test_a_space_in_every_line_is_asked_about_and_both_answers_work(read, note):
    text = f'{A} {note}\n# checked\n{B} {note}\n'
    for top, name in [('Checked pages', 'list'), ('Links', 'list'), ('URL Status', 'list.csv')]:
        with pytest.raises(JobError, match='the space in each line may start a column'):
            read(f'{top}\n{text}', name=name)
    assert read(text, url_column='1') == [{'url': url, 'userData': {'column2': note}} for url in (A, B)]
    assert read(f'url note\n{text}', url_column='url')[0] == {'url': A, 'userData': {'note': note}}
    assert read(f'url\n{text}')[0] == {'url': f'{A} {note}'.replace(' ', '%20')}


@pytest.mark.parametrize(('url', 'note'), [('https://a.test', '[200]'), (A, f'-> {B}')])
def test_a_line_that_cannot_be_one_url_needs_no_question(read, url, note):
    assert read(f'{url} {note}\n') == [{'url': url, 'userData': {'column2': note}}]


@pytest.mark.parametrize('text', [f'{A} 1.pdf\n{B}', f'"{A} 1.pdf"\n', f'File\n{A} 1.pdf\n', f'{A} 1.pdf\t2\n'])
def test_any_other_space_belongs_to_the_url(read, text):
    assert read(text, name='list.csv')[0]['url'] == f'{A}%201.pdf'


@pytest.mark.parametrize('text', ['shop,url\n# Best.test,a.test\n', 'rank, url\n# 1, a.test\n', '# 1,a.test\n'])
def test_a_row_with_a_domain_may_begin_with_a_number_sign(read, text):
    assert [row['url'] for row in read(text)] == ['https://a.test']


def test_a_header_with_a_usual_name_is_no_comment(read):
    assert read(f'# rank, Link\n1, {A}\n') == [{'url': A, 'userData': {'# rank': '1'}}]


def test_only_the_first_rows_choose_the_column(read):
    with pytest.raises(JobError, match='none in its first 1,000 rows'):
        read('name,target\n' + 'Ann,\n' * 1000 + f'Bo,{A}\n')


def test_a_long_first_line_after_a_byte_order_mark_is_not_cut(read):
    with pytest.raises(JobError, match='line 1: the line is longer'):
        read(f'\ufeff{A}' + 'y' * limits.ROW_CHARS_MAX)


def test_the_size_limit_holds_for_what_is_unpacked(read, monkeypatch):
    monkeypatch.setattr(limits, 'LIST_BYTES_MAX', 1000)
    with pytest.raises(JobError, match='larger than'):
        read(gzip.compress(f'{A}\n'.encode() * 100))


@pytest.mark.parametrize('separator', ['\t', ','])
@pytest.mark.parametrize('order', [list, reversed])
@pytest.mark.parametrize('between', [0, 5])
def test_a_quoted_cell_that_takes_in_rows_is_a_question(read, notices, separator, order, between):
    rows = [('name', 'url'), ('Ann', A), ('"Big TV', A), *[('Bo', B)] * between, ('TV 24"', B)]
    text = '\n'.join(separator.join(order(row)) for row in rows)
    warning = f'line 3: a quoted cell joins {between + 2} lines that look like rows'
    with pytest.raises(JobError, match=f'{warning}.*set urlColumn to {2 if order is list else 1}'):
        read(text)
    for plain in (False, True):
        notices.clear()
        assert len(read(text, url_column='url', plain=plain)) == 2
        assert any(warning in notice for notice in notices)


@pytest.mark.parametrize('note', ['1 Main St, Brno\n2 High St, Zlín', f'See\n{B}\n{B}', f'See\n{B},too\nand\nmore'])
def test_any_other_cell_may_have_several_lines(read, note):
    assert read(f'url,note\n{A},"{note}"\n') == [{'url': A, 'userData': {'note': note}}]


@pytest.mark.parametrize('bare_at', [0, 4, 9])
@pytest.mark.parametrize('suffix', [' 2026-01-02', ' [200]', '     200', ',200'])
def test_a_few_lines_may_lack_what_follows_the_other_urls(read, suffix, bare_at):
    text = '\n'.join(f'{A}{n}{"" if n == bare_at else suffix}' for n in range(10))
    with pytest.raises(JobError, match='may start a column'):
        read(text, name='list.csv')
    assert [row['url'] for row in read(text, name='list.csv', url_column='1')] == [f'{A}{n}' for n in range(10)]


@pytest.mark.parametrize('suffix', [' 200', ',200'])
def test_a_column_number_cuts_lines_of_which_most_have_a_suffix(read, suffix):
    assert [row['url'] for row in read(f'{A}{suffix}\n{B}\n{A}{suffix}', url_column='1')] == [A, B, A]


def test_a_quoted_url_and_a_line_of_urls_are_not_cut_among_lines_with_notes(read):
    rows = read('https://a.test [200]\n' * 8 + f'"{A} 1.pdf"\n{A} {B}\n')
    assert [row['url'] for row in rows[7:]] == ['https://a.test', f'{A}%201.pdf', A, B]


def test_spaces_before_words_are_encoded_if_a_line_has_none(read):
    lines = [f'https://a.test/report {word}.pdf' for word in 'abcdefghi']
    assert [row['url'] for row in read('\n'.join([*lines, 'https://a.test/x']))][:9] == [
        line.replace(' ', '%20') for line in lines
    ]


def test_the_header_is_the_row_as_wide_as_the_table_although_the_first_item_has_an_empty_cell(read):
    rows = read('Shops,2024\nAddress,Town,Owner\nhttps://a.test/,Brno,\nhttps://b.test/,Linz,Ann\n')
    assert rows[-1] == {'url': 'https://b.test/', 'userData': {'Town': 'Linz', 'Owner': 'Ann'}}
