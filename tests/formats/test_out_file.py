import csv
import json
from contextlib import closing
from pathlib import Path

import pytest

from spawn_workers.errors import JobError
from spawn_workers.job_folder import JobFolder
from spawn_workers.local_job.on_ranges.connection import emulator_api
from spawn_workers.results.formats.export import check_destination, read_rows
from spawn_workers.results.formats.tables import text_at
from spawn_workers.results.job_result import JobResult
from spawn_workers.results.job_rows import JobRowsFile
from spawn_workers.results.out_file import OutFile

ROWS = '{"b":1.50, "a":"é\u2028\\n"}\n{"c": {"d": ["é"]}, "b": -2, "e": true, "a": null}\n'.encode()


@pytest.fixture
def folder(tmp_path):
    return JobFolder.create(tmp_path / 'storage', 'job')


@pytest.fixture
def export(tmp_path, folder):
    def write(name, content, match_field=None, **options):
        (source := folder.path / 'rows').write_bytes(content)
        out = OutFile(tmp_path / name, **options)
        with closing(out.open_index()) as index:
            out.write(folder, JobResult(source, content.count(b'\n'), match_field=match_field), index)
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


@pytest.mark.parametrize('text', ['=1+1', '+1', '-1+1', '@A1', '\t=1', '\r=1', ' =1', '\uff1d1', "'=1"])
def test_scraped_text_never_becomes_a_formula(export, text):
    path = export('out.csv', json.dumps({text: text, 'n': '-1.5'}).encode() + b'\n')
    assert cells(path) == [[f"'{text}", 'n'], [f"'{text}", '-1.5']]
    assert list(read_rows(path)) == [{text: text, 'n': '-1.5'}]


def test_an_attached_item_becomes_the_lists_own_columns(export):
    row = {'url': 'a/', 'name': 'Found', 'item': {'url': 'a', 'userData': {'sku': '007', 'name': 'Listed'}}}
    path = export('out.csv', json.dumps(row).encode() + b'\n', item_field='item')
    assert cells(path) == [['url', 'name', 'item.url', 'sku', 'item.name'], ['a/', 'Found', 'a', '007', 'Listed']]


@pytest.mark.parametrize(
    ('name', 'old'), [('a.jsonl', '{"n": 0}'), ('a.json', '[\n {\n  "n": 0\n }\n]'), ('a.csv', 'n\n0')]
)
def test_rows_are_added_once_however_often_a_job_resumes(export, tmp_path, monkeypatch, name, old):
    rows = [{'n': 0}, {'n': 1, 'id': '007'}, {'n': 2, 'text': 'a,"\r\n]', 'more': {'a': [1]}}, {'n': 3}]

    def add(count):
        return export(name, b''.join(json.dumps(row).encode() + b'\n' for row in rows[1:count]), adds=True)

    (tmp_path / name).write_text(old)
    assert texts(read_rows(add(2))) == texts(rows[:2])
    monkeypatch.setattr(Path, 'replace', dies_at(tmp_path / name))
    with pytest.raises(KeyboardInterrupt):
        add(3)
    monkeypatch.undo()
    assert texts(read_rows(add(4))) == texts(rows)


def texts(rows):
    return [[text_at(row, field, None) for field in ('n', 'id', 'text', 'more', 'more.a')] for row in rows]


@pytest.mark.parametrize('meanwhile', [b'', b'{"url": "b"}\n{"url": "a", "n": 1}\n'])
def test_a_job_that_resumes_adds_what_a_changed_file_lacks(export, meanwhile):
    rows = [b'{"url": "a", "n": 1}\n', b'{"url": "b"}\n', b'{"url": "a", "n": 2}\n']
    export('out.jsonl', b''.join(rows[:2]), 'url', adds=True).write_bytes(meanwhile)
    path = export('out.jsonl', b''.join(rows), 'url', adds=True)
    assert sorted(path.read_bytes().splitlines(keepends=True)) == sorted(rows)


def dies_at(path):
    def replace(self, target):
        if target == path:
            raise KeyboardInterrupt
        return self.rename(target)

    return replace


@pytest.mark.parametrize(
    ('name', 'content'),
    [
        ('a.csv', b'url;sku\na;1'),
        ('a.csv', b'url\n\xe9'),
        ('a.csv', b'url\n"a'),
        ('a.json', b'[{"a": 1}'),
        ('a.json', b'{"a": 1}'),
        ('a.jsonl', b'url'),
        ('a.csv', b'url\na,b'),
        ('a.csv', b'"url";"sku"\n'),
        ('a.xlsx', b'url'),
        ('a.parquet', b'url'),
        ('a.jsonl.gz', b'{}'),
    ],
)
def test_a_file_that_cannot_be_added_to_is_refused_before_the_job(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(JobError, match='cannot be added'):
        OutFile(tmp_path / name, adds=True).open_index()


def test_a_failed_export_leaves_the_old_file_and_nothing_else(tmp_path, export):
    (tmp_path / 'out.xlsx').write_text('old')
    with pytest.raises(JobError, match='16,384 columns'):
        export('out.xlsx', json.dumps(dict.fromkeys(range(16_385))).encode() + b'\n')
    assert [file.read_text() for file in tmp_path.iterdir() if file.is_file()] == ['old']


@pytest.mark.parametrize(('output', 'expected'), [('xabcxd', 'abcd'), ('xaxbcd', 'axbcd')])
async def test_rows_from_before_an_upgrade_are_fetched_and_foreign_rows_are_reported(
    folder, platform, caplog, output, expected
):
    api, results = emulator_api(platform), JobRowsFile(folder)
    row = {name: b'{"n":"%s"}' % name.encode() for name in 'abcdx'}
    await api.push(dataset_id := await api.create_dataset(), [row[name] for name in output])
    results.path.write_text('{"n": "a slice that the old version took"}\n')
    results.keep(2, [row['c'], row['x']])
    results.keep(3, [row['d']])
    assert ''.join(each['n'] for each in read_rows(await results.complete(api, dataset_id, 1, 4))) == expected
    assert ('Another writer added 1 row' in caplog.text) == ('x' in expected)


def test_a_last_row_that_a_kill_has_torn_is_not_kept(folder):
    JobRowsFile(folder).keep(0, [b'{"n":0}', b'{"n":1}'])
    results = JobRowsFile(folder)
    results.path.write_bytes(results.path.read_bytes()[:-3])
    results.keep(2, [b'{"n":2}'])
    assert results.path.read_bytes() == b'{"n":0}\n\n{"n":2}\n'  # The empty line is fetched when the job ends.


@pytest.mark.parametrize(
    ('name', 'message'), [('out.xls', r'\.jsonl'), ('absent/out.csv', 'does not exist'), ('folder.csv', 'a folder')]
)
def test_a_bad_destination_is_refused(tmp_path, name, message):
    (tmp_path / 'folder.csv').mkdir()
    with pytest.raises(JobError, match=message):
        check_destination(tmp_path / name)
