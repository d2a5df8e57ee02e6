"""What a sheet does with long, odd and foreign cells."""

from datetime import date, datetime, time, timedelta

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from python_calamine import CalamineWorkbook
from xlsxwriter import Workbook

from spawn_workers.errors import JobError
from spawn_workers.results.formats import xlsx_reading, xlsx_rows
from spawn_workers.results.formats.export import read_rows

PIECES = ['_x0041', '_', 'x005F_', '\x01', '\r', '\n', ' ', '<r>', '</r>', '<f>', '&amp;', '=', '{=1}', '\uffff', '😀']


@pytest.fixture
def path(tmp_path):
    return tmp_path / 'rows.xlsx'


def values(path):
    sheet = CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False)
    return sheet.to_python(skip_empty_area=False)


@settings(max_examples=20, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.lists(st.sampled_from(PIECES), min_size=1).map(''.join), min_size=20))
def test_any_text_survives_writing_and_adding(write, path, texts):
    path.unlink(missing_ok=True)
    write(path, [{'text': text} for text in texts])
    write(path, [])
    assert [row['text'] for row in read_rows(path)] == texts


def test_a_lone_surrogate_and_a_number_that_excel_lacks_do_not_cost_the_workbook(write, path):
    write(path, ['{"a": "x\\ud800", "b": NaN, "c": -1e999}'])
    assert values(path)[1] == ['x\ufffd', 'nan', '-inf']


@pytest.mark.parametrize('value', ['x' * 32_768, '😀' * 16_384, 'x' + '😀' * 20_000, ['x'] * 10_000], ids=len)
def test_a_cell_that_is_too_long_is_cut_visibly_and_reported_once(value, write, path):
    write(path, [{'url': 'a', 'description': 'x' * 32_767}])
    assert write(path, [{'url': 'b', 'description': value, 'n': 1}]).cut_cells == ['B3 (description)']
    assert not write(path, []).cut_cells
    whole, cut = read_rows(path)
    assert (whole['description'], cut['n'], cut['description'][-7:]) == ('x' * 32_767, '1', '… [cut]')
    assert len(cut['description'].encode('utf-16-le')) // 2 in (32_766, 32_767)


@pytest.mark.parametrize(
    ('rows', 'limit'), [([dict.fromkeys(map(str, range(16_385)))], '16,384'), ([{}] * 4, '3 rows')]
)
def test_too_many_rows_or_columns_are_refused(rows, limit, write, path, monkeypatch):
    monkeypatch.setattr(xlsx_rows, 'ROWS_MAX', 4)
    with pytest.raises(JobError, match=limit):
        write(path, rows)


def test_the_users_own_values_keep_their_types_and_columns(write, path):
    own = [date(2024, 5, 6), datetime.fromisoformat('2024-05-06 07:08:09'), time(7, 8), timedelta(hours=30), False, 0]
    with Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_row('B2', 'abcdef')
        for column, code in enumerate(['yyyy-mm-dd', 'yyyy-mm-dd h:mm', 'h:mm', '[h]:mm', 'General', '0.0']):
            sheet.write(3, column + 1, own[column], book.add_format({'num_format': code}))
        sheet.conditional_format('G4:G9', {'type': 'data_bar', 'data_bar_2010': True, 'min_type': 'num'})
    write(path, [{'f': 1}])
    assert values(path) == [['', *'abcdef'], ['', *own], [''] * 6 + [1]]


@pytest.mark.parametrize('chunk_bytes', [1, 2**20])
def test_a_formula_is_found_wherever_it_is(chunk_bytes, path, monkeypatch):
    monkeypatch.setattr(xlsx_reading, '_CHUNK_BYTES', chunk_bytes)
    with Workbook(path) as book:
        book.add_worksheet().write_column('A1', ['n', 1, '=A2'])
    with pytest.raises(JobError, match='it has formulas'):
        list(read_rows(path))


def test_a_second_sheet_is_not_thrown_away(write, path):
    with Workbook(path) as book:
        book.add_worksheet()
        book.add_worksheet().hide()
    with pytest.raises(JobError, match='several sheets'):
        write(path, [{'n': 1}])


def test_a_stray_value_in_the_far_corner_is_refused_and_does_not_fill_the_memory(path):
    with Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write('A1', 'n')
        sheet.write('XFD1048576', 'x')
    with pytest.raises(JobError, match='too many cells'):
        list(read_rows(path))
