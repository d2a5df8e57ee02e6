import csv
import json

import pytest

from spawn_workers.errors import JobError
from spawn_workers.hosts.export import check_destination, write_rows

ROWS = '{"b":1.50, "a":"é\u2028\\n"}\n{"c": {"d": ["é"]}, "b": -2, "e": true, "a": null}\n'.encode()


@pytest.fixture
def export(tmp_path):
    def write(name, content):
        (source := tmp_path / 'rows').write_bytes(content)
        assert write_rows(tmp_path / name, source) == content.count(b'\n')
        return tmp_path / name

    return write


def cells(path):
    with path.open(encoding='utf-8-sig', newline='') as file:
        return list(csv.reader(file, quoting=csv.QUOTE_NONNUMERIC))


@pytest.mark.parametrize('content', [ROWS, b''])
def test_json_lines_and_json(export, content):
    assert export('out.NDJSON', content).read_bytes() == content
    assert json.loads(export('out.json', content).read_bytes()) == [json.loads(line) for line in content.splitlines()]


def test_csv_has_every_column_and_real_numbers(export):
    path = export('out.csv', ROWS)
    assert path.read_bytes().startswith(b'\xef\xbb\xbf')
    assert cells(path) == [['b', 'a', 'c', 'e'], [1.5, 'é\u2028\n', '', ''], [-2, '', '{"d": ["é"]}', 'true']]


@pytest.mark.parametrize('text', ['=1+1', '+1', '-1+1', '@A1', '\t=1', '\r=1', ' =1', '\uff1d1'])
def test_scraped_text_never_becomes_a_formula(export, text):
    path = export('out.csv', json.dumps({text: text, 'n': '-1.5'}).encode() + b'\n')
    assert cells(path) == [[f"'{text}", 'n'], [f"'{text}", '-1.5']]


def test_a_failed_export_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / 'out.csv').write_text('old')
    with pytest.raises(JobError, match='Cannot write'):
        write_rows(path, tmp_path / 'absent')
    assert [file.read_text() for file in tmp_path.iterdir()] == ['old']


@pytest.mark.parametrize(
    ('name', 'message'), [('out.xlsx', r'\.jsonl'), ('absent/out.csv', 'does not exist'), ('folder.csv', 'a folder')]
)
def test_a_bad_destination_is_refused(tmp_path, name, message):
    (tmp_path / 'folder.csv').mkdir()
    with pytest.raises(JobError, match=message):
        check_destination(tmp_path / name)
