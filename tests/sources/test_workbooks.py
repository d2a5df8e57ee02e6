import datetime as dt
import io
import subprocess
import sys
import zipfile

import openpyxl
import pytest
import xlsxwriter

from spawn_workers.errors import JobError
from spawn_workers.sources import limits
from spawn_workers.sources.formats import workbook as reader

A, B = 'https://a.test/x', 'https://b.test/y'


@pytest.fixture(autouse=True, params=['loaded', 'streamed'])
def read_mode(request, monkeypatch):
    """Every test holds for a workbook that is too large to load, too."""
    if request.param == 'streamed':
        monkeypatch.setattr(limits, 'LOADED_BYTES_MAX', 0)
    return request.param


def written(cells, **options):
    """A workbook as Excel saves it. Each cell has an address, and a value with its number format or a value alone."""
    with xlsxwriter.Workbook(buffer := io.BytesIO(), options) as book:
        sheet = book.add_worksheet()
        for address, cell in cells.items():
            value, code = cell if isinstance(cell, tuple) else (cell, 'General')
            if isinstance(value, list):
                sheet.write_url(address, value[0], string=value[1])
            else:
                sheet.write(address, value, book.add_format({'num_format': code}))
    return buffer.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def saved(book):
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def zipped(parts):
    with zipfile.ZipFile(buffer := io.BytesIO(), 'w', zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def by_hand(rows, texts=''):
    """A workbook with shared texts, as Excel writes them and openpyxl may not."""
    return zipped(
        {
            'xl/workbook.xml': '<workbook xmlns:r="r"><sheets><sheet name="S" r:id="a"/></sheets></workbook>',
            'xl/_rels/workbook.xml.rels': (
                '<Relationships><Relationship Id="a" Type="t/worksheet" Target="s.xml"/>'
                '<Relationship Id="b" Type="t/sharedStrings" Target="/xl/t.xml"/></Relationships>'
            ),
            'xl/s.xml': f'<worksheet><sheetData>{rows}</sheetData></worksheet>',
            'xl/t.xml': f'<sst>{texts}</sst>',
        }
    )


def test_cells_keep_their_types_below_a_title(read):
    rows = [
        ['Shops'],
        [],
        [None, 'Site', 'n', 'ok', 'day'],
        [None, A, 2.5, True, dt.date(2024, 3, 1)],
        [None, 'x'],
    ]
    request, skipped = read(saved(workbook(S=rows)))
    assert request == {'url': A, 'userData': {'n': 2.5, 'ok': True, 'day': '2024-03-01'}}
    assert (skipped.source, skipped.line) == ('list', 5)


@pytest.mark.parametrize('options', [{}, {'date_1904': True}, {'constant_memory': True}])
def test_a_usual_workbook_is_loaded_and_gives_the_same_values(read, read_mode, monkeypatch, options):
    if read_mode == 'loaded':
        monkeypatch.delattr(reader._Workbook, '_streamed_rows')
    values = [
        (7, 7),
        (2.5, 2.5),
        (False, False),
        (' a\rb_x0041_ ', 'a\rb_x0041_'),
        ('=1-1', 0),
        ((dt.date(2024, 3, 1), 'd.m.yyyy'), '2024-03-01'),
        ((dt.datetime.fromisoformat('2024-03-01 12:30'), 'd.m.yyyy h:mm'), '2024-03-01 12:30:00'),
        ((dt.time(12, 30), 'h:mm'), '12:30:00'),
        ([B, 'shown'], 'shown'),
    ]
    cells = {'B3': 'url', 'C3': 'n'}
    for line, (value, _) in enumerate(values, 4):
        cells |= {f'B{line}': [f'{A}#part', 'Open'], f'C{line}': value}
    rows = read(written(cells, **options))
    assert repr(rows) == repr([{'url': f'{A}#part', 'userData': {'n': value}} for _, value in values])
    assert rows[0].line == 4


@pytest.mark.parametrize('code', ['d.m.yyyy', '[h]:mm'])
@pytest.mark.parametrize('number', [-1e300, 1e300, -(10**14), 10**14])
def test_a_date_that_no_calendar_has_stays_a_number(read, code, number):
    assert read(written({'A1': A, 'B1': (number, code)})) == [{'url': A, 'userData': {'column2': number}}]


def test_an_error_and_a_long_number_keep_their_text(read):
    assert read(saved(workbook(S=[['url'], [A], ['#N/A']])))[1].text == '#N/A'
    with zipfile.ZipFile(io.BytesIO(written({'A1': 'id', 'A2': 77}))) as archive:
        parts = {name: archive.read(name).replace(b'>77<', b'>%d<' % (10**18 + 1)) for name in archive.namelist()}
    assert read(zipped(parts), plain=True) == [{'text': str(10**18 + 1)}]


@pytest.mark.parametrize(
    'cells',
    [{'XFD1048576': 'stray'}, {'GR100000': 'stray'}, {f'B{line}': 'x' * 30_000 for line in range(2, 10_000)}],
    ids=['corner', 'sparse', 'repeated'],
)
def test_a_small_workbook_takes_little_memory(tmp_path, cells):
    (path := tmp_path / 'list').write_bytes(written({'A1': A, **cells}))
    code = f"""
import contextlib, pathlib, psutil, spawn_workers.errors, spawn_workers.sources
with contextlib.suppress(spawn_workers.errors.JobError):
    for row in spawn_workers.sources.read_path(pathlib.Path({str(path)!r})):
        print(psutil.Process().memory_info().rss)
"""
    done = subprocess.run([sys.executable, '-c', code], capture_output=True, check=True)
    assert max(map(int, done.stdout.split())) < 150e6


def test_hyperlinks_and_their_formulas(read):
    book = workbook(S=[['url', 'name'], ['Open', 'Ann'], [f'=HYPERLINK("{B}","Open")'], [A], ['=A2&"z"']])
    book['S']['A2'].hyperlink = A
    book['S']['A2'].hyperlink.location = 'part'
    book['S']['B2'].hyperlink = book['S']['A4'].hyperlink = B
    *requests, uncalculated = read(saved(book))
    assert requests == [{'url': f'{A}#part', 'userData': {'name': 'Ann'}}, {'url': B}, {'url': A}]
    assert uncalculated.text == '=A2&"z"'


def test_shared_formatted_and_calculated_texts(read):
    rows = f'<row><c t="s"><v>0</v></c></row><row><c t="str"><f>HYPERLINK("https://b.test/"&amp;B2)</f><v>{B}</v></c></row>'
    texts = '<si><r><t>https://a.test</t></r><r><t>/x_x000D_</t></r><rPh><t>guide</t></rPh></si>'
    assert read(by_hand(rows, texts)) == [{'url': A}, {'url': B}]


def test_every_visible_sheet_with_urls_is_read(read, notices):
    book = workbook(Notes=[['Read me'], ['first']], One=[[A]], Old=[[A]], Empty=[], Two=[['url'], [B], ['oops']])
    book['Old'].sheet_state = 'hidden'
    *requests, skipped = read(saved(book))
    assert requests == [{'url': A}, {'url': B}]
    assert (skipped.source, skipped.line) == ('list, sheet "Two"', 3)
    assert notices[-1] == 'list: left out the sheets that have no items: "Notes", "Empty".'


def test_plain_items_are_the_cells_as_shown(read):
    book = workbook(S=[['id'], [7], ['008'], [4.0e15], [1.5], ['Open']])
    book['S']['A2'].number_format = '00000'
    book['S']['A6'].hyperlink = A
    assert [row['text'] for row in read(saved(book), plain=True)] == ['00007', '008', f'{4 * 10**15}', '1.5', 'Open']


def test_plain_items_on_several_sheets_are_asked_about(read):
    content = saved(workbook(Terms=[['term'], ['pizza']], Notes=[['Fill in the first sheet.']]))
    with pytest.raises(JobError, match='several sheets'):
        read(content, plain=True)
    assert read(content, plain=True, url_column='term') == [{'text': 'pizza'}]


@pytest.mark.parametrize(('rows', 'cells'), [(1, 3000), (3000, 1)])
def test_a_repeated_text_counts_each_time(read, rows, cells):
    row = '<row>' + '<c t="s"><v>0</v></c>' * cells + '</row>'
    with pytest.raises(JobError, match='too large'):
        read(by_hand(row * rows, f'<si><t>{A}{"x" * 400_000}</t></si>'))


@pytest.mark.parametrize(
    ('make', 'message'),
    [
        (lambda: saved(workbook(S=[['name'], ['Ann']])), 'has no URL'),
        (lambda: saved(workbook(S=[[A]]))[:-100], 'damaged'),
        (lambda: zipped({'content.xml': '<a/>'}), 'not an xlsx'),
        (lambda: by_hand('<row/>' * 4_000_000), 'too large'),
        (lambda: by_hand(f'<row>{"x" * 3_000_000}</row>'), 'damaged'),
        (lambda: by_hand('<a><b/>' * 50_000 + '</a>' * 50_000), 'damaged'),
        (lambda: zipped({'xl/workbook.xml': '<!DOCTYPE w [<!ENTITY e "x">]><workbook/>'}), 'damaged'),
        (lambda: by_hand('<row><c t="s"><v>9</v></c></row>'), 'damaged'),
    ],
)
def test_refusals_name_the_cause(read, make, message):
    with pytest.raises(JobError, match=message):
        read(make())


@pytest.mark.parametrize('order', [list, reversed])
@pytest.mark.parametrize('header', [[], [['username']]])
@pytest.mark.parametrize('own', [[[A]], [['Website'], ['a.test/x']]])
def test_dotted_words_on_another_sheet_are_no_domains(read, notices, order, header, own):
    sheets = dict(order([('Pages', own), ('Users', [*header, ['jo.bloggs'], ['al.smith']])]))
    assert read(saved(workbook(**sheets))) == [{'url': A}]
    assert notices[-1].startswith('list: left out URLs or possible domains, 2 in all, on the sheets "Users".')


@pytest.mark.parametrize('first', [A, 'a.test/x'])
def test_domains_under_the_lists_own_header_are_read_on_every_sheet(read, first):
    assert read(saved(workbook(One=[['Shop'], [first]], Two=[['Shop'], ['b.test/y']]))) == [{'url': A}, {'url': B}]


@pytest.mark.parametrize(('one', 'two'), [([['a.test/x']], [['b.test/y']]), ([[A]], [['Domain'], ['b.test/y']])])
def test_any_other_ambiguity_between_sheets_is_a_question(read, one, two):
    content = saved(workbook(One=one, Two=two))
    with pytest.raises(JobError, match=r'several sheets, "One", "Two"\. Set urlColumn'):
        read(content)
    assert read(content, url_column='1') == [{'url': A}, {'url': B}]


@pytest.mark.parametrize('other', [[['Domain'], ['b.test']], [['user', 'team'], ['jo.bloggs', 'sales.north']]])
def test_a_sheet_of_urls_beats_one_of_dotted_words(read, other):
    assert read(saved(workbook(Pages=[['Link'], [A]], Other=other))) == [{'url': A}]


@pytest.mark.parametrize('words', [['jo.bloggs'], ['jo.bloggs', 'al.smith']])
def test_another_sheet_gives_its_full_urls_and_not_its_dotted_words(read, words):
    content = saved(workbook(Pages=[['url'], [A]], Users=[['user'], [B], *([word] for word in words)]))
    first, second, *skipped = read(content)
    assert ([first, second], [row.text for row in skipped]) == ([{'url': A}, {'url': B}], words)


def test_hidden_rows_are_read_and_a_link_covers_its_range(read):
    book = workbook(S=[['url'], ['Open'], ['Too'], ['Not']])
    book['S']['A2'].hyperlink = A
    book['S']['A2'].hyperlink.ref = 'A2:A3'
    book['S'].row_dimensions[2].hidden = True
    *requests, skipped = read(saved(book))
    assert (requests, skipped.text) == ([{'url': A}] * 2, 'Not')


@pytest.mark.parametrize('limit', ['WORKBOOK_BYTES_MAX', 'WORKBOOK_UNPACKED_BYTES_MAX'])
def test_a_workbook_over_a_size_limit_is_refused(read, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 1000)
    with pytest.raises(JobError, match='too large for a workbook'):
        read(saved(workbook(S=[[A]])))


@pytest.mark.parametrize('header', ['Quelle', 'url'])
@pytest.mark.parametrize(('prefix', 'count'), [('', 10), ('www.', 2)])
def test_a_much_fuller_sheet_of_dotted_words_or_one_with_www_is_a_question(read, header, prefix, count):
    firms = [['Firma', 'Internet'], *(['F', f'{prefix}firma{n}.test'] for n in range(count))]
    content = saved(workbook(Firmen=firms, Info=[[header], [A]]))
    with pytest.raises(JobError, match=r'several sheets.*Set urlColumn'):
        read(content)
    assert len(read(content, url_column='Internet')) == count
    assert read(content, url_column=header) == [{'url': A}]


def test_the_dotted_words_of_a_sheet_that_is_left_out_are_all_counted(read, notices):
    first, more = ([[f'{letter}{n}.test'] for n in range(count)] for letter, count in [('a', 200), ('b', 1200)])
    content = saved(workbook(One=[['Website'], *first], Two=more, Notes=[['Read me']]))
    assert len(read(content)) == 200
    assert notices[-2].endswith('no items: "Notes".')
    assert '1,200 in all, on the sheets "Two". To read them' in notices[-1]
    assert len(read(saved(workbook(One=[['Website'], *first], Two=more)), url_column='1')) == 1400
