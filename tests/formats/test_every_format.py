"""What holds whatever the suffix is."""

import errno
import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from spawn_workers.errors import JobError
from spawn_workers.results.formats import export
from spawn_workers.results.formats.export import check_destination, read_rows
from spawn_workers.results.formats.json_rows import parse_row
from spawn_workers.results.formats.tables import comparable_at

TABLES = ['rows.csv', 'rows.xlsx', 'rows.parquet']
NAMES = ['rows.jsonl', 'rows.NDJSON.GZ', 'rows.json', *TABLES]
WRITE_WITH_LITTLE_SPACE = """
import gc, resource, sys
from pathlib import Path
from spawn_workers.errors import JobError
from spawn_workers.results.formats import export, json_rows
for room in (100, 3000, 6500, 20_000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
    try:
        export.write_temporary(Path('temp'), Path(sys.argv[1]), json_rows.RowsToWrite(Path('source')), add=False)
    except JobError as error:
        print(error)
    gc.collect()
"""


@pytest.mark.parametrize('name', NAMES)
def test_rows_are_added_after_the_old_ones_that_are_not_dropped(name, write, tmp_path):
    write(path := tmp_path / name, [{'url': url, 'more': {'n': n}} for n, url in enumerate('abc')])
    before, asked = list(read_rows(path)), []
    write(path, [{'url': 'b', 'new': 'x'}], drops=lambda row: asked.append(row) or row['url'] == 'b')
    assert asked == before
    assert list(read_rows(path)) == [before[0], before[2], {'url': 'b', 'new': 'x'}]


@pytest.mark.parametrize('name', NAMES)
def test_a_file_without_rows_can_be_read_and_added_to(name, write, tmp_path):
    write(path := tmp_path / name, [])
    assert list(read_rows(path)) == []
    write(path, [{'url': 'a'}])
    assert list(read_rows(path)) == [{'url': 'a'}]
    write(path, [], drops=lambda _: True)
    assert list(read_rows(path)) == []


@pytest.mark.parametrize('name', TABLES)
@pytest.mark.parametrize('value', [7, 2.0, 0.1 + 0.2, 1e-7, 1e22, 10**18 + 1, True, '007', [2024], {'a': 1}])
def test_a_value_has_the_same_text_once_it_is_in_a_table(name, value, write, tmp_path):
    row = {'id': value, 'item': {'url': 'a', 'userData': {'sku': value}}}
    write(path := tmp_path / name, [row], item_field='item')
    write(path, [{'id': 0.5}])
    old, _ = read_rows(path)
    for field in ('id', 'item.userData.sku'):
        assert comparable_at(old, field, 'item') == comparable_at(row, field, 'item') != ''


@pytest.mark.parametrize('name', TABLES)
def test_a_row_that_is_about_as_deep_as_python_can_go_is_kept_whole(name, write, tmp_path):
    for depth in range(930, 1000):
        write(path := tmp_path / name, [f'{{"deep": {"[" * depth}"core"{"]" * depth}}}'])
        (row,) = read_rows(path)
        assert 'core' in str(row.get('#json') or text_of_deep(path, row))
        path.unlink()


def text_of_deep(path, row):
    if path.suffix != '.parquet':
        return row['deep']
    return pytest.importorskip('pyarrow.parquet').read_table(path)['deep'][0].as_py()


@pytest.mark.parametrize(
    ('name', 'pack', 'unpack'), [('a.jsonl', bytes, bytes), ('a.jsonl.gz', gzip.compress, gzip.decompress)]
)
def test_old_lines_are_kept_byte_for_byte(name, pack, unpack, write, tmp_path):
    (path := tmp_path / name).write_bytes(pack(b'\xef\xbb\xbf{"n":1.50}\r\n\n{"n": 2}\n {"n": 3}'))
    write(path, [{'n': 4}], drops=lambda row: row['n'] == 2)
    assert unpack(path.read_bytes()) == b'\xef\xbb\xbf{"n":1.50}\r\n\n {"n": 3}\n{"n": 4}\n'


@pytest.mark.parametrize('name', ['rows.jsonl.gz', 'rows.xlsx', 'rows.parquet'])
@pytest.mark.parametrize(
    'damage', [lambda _: b'url\na\n', lambda whole: whole[:-20], lambda whole: whole[:12] + whole[150:]]
)
def test_a_damaged_file_is_refused(name, damage, write, tmp_path):
    write(path := tmp_path / name, [{'n': n} for n in range(1000)])
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(JobError, match=rf'cannot be added to \S*{name}: it is'):
        list(read_rows(path))


@pytest.mark.parametrize('name', NAMES)
def test_a_disk_without_space_gives_one_sentence_and_leaves_nothing(name, tmp_path):
    (tmp_path / 'source').write_text(''.join(json.dumps({'a': os.urandom(50).hex()}) + '\n' for _ in range(1000)))
    done = subprocess.run(
        [sys.executable, '-B', '-X', 'dev', '-c', WRITE_WITH_LITTLE_SPACE, name],
        cwd=tmp_path,
        env=os.environ | {'TMPDIR': str(tmp_path)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert (done.stderr, done.stdout.splitlines()) == ('', [f'Cannot write {name}: {os.strerror(errno.EFBIG)}.'] * 4)
    assert [file.name for file in tmp_path.iterdir()] == ['source']


@pytest.mark.skipif(not Path('/dev/full').exists(), reason='needs a device that is always full')
@pytest.mark.filterwarnings('error')
@pytest.mark.parametrize('name', NAMES)
def test_a_full_disk_is_named(name, write, tmp_path):
    (tmp_path / 'temp').symlink_to('/dev/full')
    with pytest.raises(JobError, match=rf'^Cannot write \S*{name}: the disk is full\.$'):
        write(tmp_path / name, [{'a': os.urandom(50).hex()} for _ in range(1000)])
    assert [file.name for file in tmp_path.iterdir()] == ['source']


@pytest.mark.parametrize('name', ['rows.gz', 'rows.csv.gz'])
def test_only_json_lines_are_gzipped(name, tmp_path):
    with pytest.raises(JobError, match=r'\.jsonl\.gz'):
        check_destination(tmp_path / name)


def test_the_suffix_of_a_gzipped_file_has_two_parts():
    assert [export.suffix_of(Path(name)) for name in ('a.b.JSONL.gz', 'a.b.csv')] == ['.JSONL.gz', '.csv']


def test_parquet_without_pyarrow_is_refused_with_the_command_that_installs_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, 'pyarrow', None)
    with pytest.raises(JobError, match=r"pip install 'spawn-workers\[parquet\]'"):
        check_destination(tmp_path / 'rows.parquet')


def test_no_library_of_a_format_is_imported_before_it_is_needed(tmp_path):
    code = (
        'import pathlib, sys; from spawn_workers.results.formats import export;'
        'export.check_destination(pathlib.Path("rows.parquet"));'
        'print(*{"pyarrow", "xlsxwriter", "python_calamine"} & set(sys.modules))'
    )
    assert subprocess.check_output([sys.executable, '-c', code], cwd=tmp_path).strip() == b''


@pytest.mark.parametrize(
    'value', ['1e999', '-0.0', '0.30000000000000004', '1' * 30, '"\\ud800"', '[' * 300 + ']' * 300]
)
def test_a_row_is_parsed_as_python_parses_it(value):
    line = f'{{"a": 0, "a": {value}}}'.encode()
    assert repr(parse_row(line)) == repr(json.loads(line))
