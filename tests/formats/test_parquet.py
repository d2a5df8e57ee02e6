"""Parquet has real types where they keep every value, and text where they do not."""

import json
from datetime import date

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from spawn_workers.results.formats import parquet_rows
from spawn_workers.results.formats.export import read_rows

KEYS = st.sampled_from(['a', 'b', 'a.b', '', 'é'])
VALUES = st.recursive(
    st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=3),
    lambda inner: st.lists(inner | st.none(), max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=4,
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / 'rows.parquet'


@pytest.fixture(params=['at once', 'in row groups', 'in jobs'])
def write_column(request, write, path, monkeypatch):
    def write_column(values):
        rows = [{'a': value} for value in values]
        if request.param == 'in row groups':
            monkeypatch.setattr(parquet_rows, 'GROUP_BYTES', 1)
        for part in [[row] for row in rows] if request.param == 'in jobs' else [rows]:
            write(path, part)
        return pq.read_table(path)['a']

    return write_column


@pytest.mark.parametrize(
    ('values', 'expected'),
    [
        ([None, 1, 2**63 - 1], pa.int64()),
        ([1, 2.5, 3], pa.float64()),
        ([True, None], pa.bool_()),
        (['007', '', '2024-05-06', '{"a": 1}'], pa.string()),
        ([[], [1], [None, 0.5]], pa.list_(pa.float64())),
        (
            [{'x': 1}, {}, {'y': [{'z': 'é'}]}],
            pa.struct({'x': pa.int64(), 'y': pa.list_(pa.struct({'z': pa.string()}))}),
        ),
        ([None], pa.null()),
    ],
)
def test_a_column_has_the_type_of_all_its_values(values, expected, write_column, path):
    assert write_column(values).type == expected
    assert [row.get('a') for row in read_rows(path)] == values
    assert len(pl.read_parquet(path)) == len(pd.read_parquet(path)) == len(values)


@pytest.mark.parametrize(
    'values',
    [
        [1, '1', None],
        [True, 1],
        [1, 2**63],
        [2**53 + 1, 0.5],
        [{}],
        [[{'x': {}}]],
        ['é', '\ud800'],
        [{'\ud800': 1}],
        [[1], ['a']],
        [{'x': 1}, [1]],
        [json.loads('[' * 150 + ']' * 150)],
        [{str(key): 1 for key in range(start, start + 600)} for start in (0, 600)],
    ],
)
def test_values_that_no_type_holds_become_text(values, write_column, path):
    assert write_column(values).to_pylist() == list(map(as_text, values))


def as_text(value):
    """Text stays as it is, so that a reader sees no quotes and a column that is saved again does not change."""
    text = value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text and text.encode(errors='backslashreplace').decode()


@settings(max_examples=60, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.lists(st.dictionaries(KEYS, VALUES), max_size=3), min_size=1, max_size=3))
def test_any_rows_are_read_back_after_any_adding(write, path, jobs):
    path.unlink(missing_ok=True)
    for rows in jobs:
        write(path, rows)
    for got, row in zip(read_rows(path), (row for rows in jobs for row in rows), strict=True):
        is_text = {name: isinstance(got[name], str) and not isinstance(value, str) for name, value in row.items()}
        read = {name: json.loads(value) if is_text[name] else value for name, value in got.items()}
        assert read == row


def test_a_field_of_only_the_last_row_group_is_a_column(write, path, monkeypatch):
    monkeypatch.setattr(parquet_rows, 'GROUP_BYTES', 100)
    write(path, [*({'n': n} for n in range(50)), {'late': True}])
    assert pq.ParquetFile(path).num_row_groups > 5
    assert pq.read_table(path)['late'].to_pylist() == [None] * 50 + [True]


def test_an_empty_result_opens_in_other_readers(write, path):
    write(path, [])
    assert len(pq.read_table(path)) == len(pl.read_parquet(path)) == len(pd.read_parquet(path)) == 0
    write(path, [{'n': 1}])
    assert pq.read_schema(path).names == ['n']


def test_an_attached_item_becomes_the_lists_own_columns(write, path):
    write(path, [{'url': 'a/', 'item': {'url': 'a', 'userData': {'sku': '007', 'n': 1}}}], item_field='item')
    assert pq.read_table(path).to_pylist() == [{'url': 'a/', 'item.url': 'a', 'sku': '007', 'n': 1}]


def test_a_name_with_a_lone_surrogate_is_spelt_out_and_stays_one_column(write, path):
    write(path, [{'\ud800': 1}])
    write(path, [{'\ud800': 2.5}])
    assert pq.read_table(path).to_pydict() == {'\\ud800': [1, 2.5]}


def test_columns_from_another_program_are_kept(write, path):
    columns = {'url': ['a', 'b'], 'seen': [date(2024, 5, 6)] * 2, 'n': [1, 2], 'kind': ['x', 'y']}
    pl.DataFrame(columns, schema_overrides={'n': pl.Int8, 'kind': pl.Categorical}).write_parquet(path)
    write(path, [{'url': 'c', 'n': 1000}], drops=lambda row: row['url'] == 'b')
    assert pq.read_table(path).to_pylist() == [
        {'url': 'a', 'seen': date(2024, 5, 6), 'n': 1, 'kind': 'x'},
        {'url': 'c', 'seen': None, 'n': 1000, 'kind': None},
    ]
    assert next(read_rows(path))['seen'] == '2024-05-06'
