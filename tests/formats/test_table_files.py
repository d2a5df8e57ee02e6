"""Results as CSV and xlsx: what is written can be read back, and text stays text."""

import csv
import itertools
import json
from contextlib import closing

import openpyxl
import pytest

from spawn_workers.errors import JobError
from spawn_workers.job_folder import JobFolder
from spawn_workers.results.formats import xlsx_rows
from spawn_workers.results.formats.export import read_rows
from spawn_workers.results.job_result import JobResult
from spawn_workers.results.out_file import OutFile

TEXTS = ['true', '[2024]', '{"a":1}', '007', '1e5', '+44 20 7946', '=1+1', "'=1", '#N/A', ' a\r\n"b" ', '\x1b\0_x0041_']
tables = pytest.mark.parametrize('name', ['rows.csv', 'rows.xlsx'])


@pytest.fixture
def write(tmp_path):
    """Writes rows, or lines of JSON, as a new job would."""
    numbers = itertools.count()

    def write(name, rows, **options):
        folder = JobFolder.create(tmp_path / 'storage', f'job{next(numbers)}')
        lines = [row if isinstance(row, str) else json.dumps(row) for row in rows]
        (source := folder.path / 'results.jsonl').write_text(''.join(f'{line}\n' for line in lines))
        out = OutFile(tmp_path / name, **options)
        with closing(out.open_index()) as index:
            return out.write(folder, JobResult(source, len(rows)), index)

    return write


def sheet(path):
    return [[(cell.value, cell.data_type) for cell in row] for row in openpyxl.load_workbook(path).active.iter_rows()]


@tables
def test_text_is_read_back_as_it_was_written_however_often_rows_are_added(name, write):
    for text in TEXTS:
        path = write(name, [{'term': text}], adds=True).path
    assert [row['term'] for row in read_rows(path)] == TEXTS


@pytest.mark.parametrize('name', ['rows.csv', 'rows.xlsx', 'rows.json'])
@pytest.mark.parametrize('value', ['', None, 7, 2.0, 10**18 + 1, True, 'true', [2024], {'a': 1}])
def test_unique_by_knows_a_value_of_an_earlier_job(name, value, write):
    rows = [{'id': value, 'more': {'n': n}, 'item': {'url': 'a', 'userData': {'sku': 'S'}}} for n in (1, 2)]
    options = {'adds': True, 'unique_by': ['id', 'more.n', 'item.userData.sku'], 'item_field': 'item'}
    write(name, rows[:1], **options)
    written = write(name, rows, **options)
    assert (written.added, written.duplicates, len(list(read_rows(written.path)))) == (1, 1, 2)


def test_only_a_csv_is_escaped_and_it_says_so(write):
    rows = [{'phone': '+44 20', 'n': -1}, {'phone': '@home'}]
    assert ['2 cells' in text for _, text in write('rows.csv', rows).remarks()] == [True]
    assert not list(write('rows.xlsx', rows).remarks())


def test_a_sheet_has_text_as_text_and_numbers_as_numbers(write):
    write('rows.xlsx', [{'=a': '=1+1', 'id': 12345678901234567890, 'zip': '007', 'n': 1.5, 'ok': True}])
    assert sheet(write('rows.xlsx', [{'zip': '#N/A', 'tags': ['é']}], adds=True).path) == [
        [(name, 's') for name in ('=a', 'id', 'zip', 'n', 'ok', 'tags')],
        [('=1+1', 's'), ('12345678901234567890', 's'), ('007', 's'), (1.5, 'n'), (True, 'b'), (None, 'n')],
        [(None, 'n'), (None, 'n'), ('#N/A', 's'), (None, 'n'), (None, 'n'), ('["é"]', 's')],
    ]


@pytest.mark.parametrize(
    ('rows', 'limit'),
    [([dict.fromkeys(map(str, range(16_384)))], '16,384'), ([{}] * 3, '3 rows')],
)
def test_past_a_sheets_limits_the_file_stays_and_the_rows_are_named(rows, limit, write, monkeypatch):
    monkeypatch.setattr(xlsx_rows, 'ROWS_MAX', 4)
    path = write('rows.xlsx', [{'text': 'x' * 32_767}]).path
    with pytest.raises(JobError, match=rf'{limit}.* The rows are in \S*results\.jsonl'):
        write('rows.xlsx', rows, adds=True)
    assert list(read_rows(path)) == [{'text': 'x' * 32_767}]


@pytest.mark.parametrize('change', [lambda book: book.create_sheet('Mine'), lambda book: book.active.append(['=A2'])])
def test_a_workbook_with_the_users_own_work_is_not_added_to(change, write):
    book = openpyxl.load_workbook(path := write('rows.xlsx', [{'n': 1}]).path)
    change(book)
    book.save(path)
    with pytest.raises(JobError, match='cannot be added'):
        OutFile(path, adds=True).open_index()


def test_a_row_of_any_depth_reaches_a_csv_whole_and_the_csv_module_keeps_its_limit(write):
    values, limit = ['[' * depth + ']' * depth for depth in (*range(880, 1010), 70_000)], csv.field_size_limit()
    rows = read_rows(write('rows.csv', [f'{{"url": "a", "deep": {value}}}' for value in values]).path)
    assert all(
        row['url'] == 'a' and value in row.get('#json', row['deep']) for row, value in zip(rows, values, strict=True)
    )
    assert csv.field_size_limit() == limit
