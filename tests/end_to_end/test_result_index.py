"""A result's index stays the truth through edits, and a result is in the list's order."""

import json
import shutil
import sqlite3
import stat
from contextlib import closing

import pytest
from function_jobs import called, function_job, stop
from support.results import job_folder, rows_in, said
from support.waiting import wait_until

from spawn_workers.results.formats.export import read_rows
from spawn_workers.results.index_format import item_key

HOME = 'https://shop.test'
THREE_ROWS = "def f(url): note(url); return [{'k': k, 'at': time.time()} for k in range(3)]"
TREE = """
def f(url, context):
    note(url)
    n = int(url.rpartition('/')[2])
    n == 2 and os.path.exists('down') and context.fail('down')
    n == 5 and context.redirected_to('/new/5')
    context.follow(f'/{k}' for k in (2 * n + 1, 2 * n + 2) if k < 7)
    return {'n': n}
"""


@pytest.fixture
def night(cli, tmp_path):
    def run(code, paths, *flags):
        (tmp_path / 'calls.jsonl').unlink(missing_ok=True)
        done = cli(*function_job(tmp_path, code, [f'{HOME}/{each}' for each in paths]), '--skip-done', *flags)
        return done, sorted(url.removeprefix(f'{HOME}/') for url in called(tmp_path))

    return run


@pytest.fixture
def edit(tmp_path):
    def rewrite(change):
        path = tmp_path / 'out.jsonl'
        path.write_text(''.join(f'{json.dumps(row)}\n' for row in change(rows_in(path))))

    return rewrite


def values(folder, field, name='out.jsonl'):
    return [row[field] for row in read_rows(folder / name)]


def downgrade(folder, version, statements):
    with closing(sqlite3.connect(folder / 'out.jsonl.spawn-workers')) as index:
        index.executescript(f"""
            DROP TABLE rows; DROP TABLE past_rows; DROP TABLE past_open_links;
            ALTER TABLE writes DROP job_rows; ALTER TABLE writes DROP rows_gone;
            {statements} PRAGMA user_version = {version}
        """)


@pytest.mark.parametrize('own_input', ['url', f"'{HOME}/app#/c'", "url + '+'"])
def test_a_sort_changes_nothing(own_input, night, edit, tmp_path):
    code = f"def f(url): note(url); return None if url.endswith('none') else {{'input': {own_input}, 'n': 1}}"
    night(code, ['app#/a', 'app#/b', 'none'])
    edit(lambda rows: [row | {'n': 2} for row in reversed(rows)])
    done, run = night(code, ['app#/a', 'app#/b', 'none', 'app#/c', 'app#/a+'])
    assert (run, values(tmp_path, 'n'), done.stdout.split()[0]) == (['app#/a+', 'app#/c'], [2, 2, 1, 1], 'Complete:')


@pytest.mark.parametrize('name', ['out.jsonl', 'out.csv'])
def test_an_item_that_has_lost_a_row_gets_all_of_them_anew(name, night, tmp_path):
    night(THREE_ROWS, 'abc', '--out', name)
    lines = (tmp_path / name).read_bytes().splitlines(keepends=True)
    (tmp_path / name).write_bytes(b''.join(lines[:-2]))
    assert night(THREE_ROWS, 'd', '--out', name)[1] == ['d']  # The loss is remembered until the item is in a list.
    done, run = night(THREE_ROWS, 'abcd', '--out', name)
    assert (run, [url[-1] for url in values(tmp_path, 'input', name)]) == (['c'], list('aaabbbdddccc'))
    assert 'replaced' in said('Replaced', done.stdout) and night(THREE_ROWS, 'abcd', '--out', name)[1] == []


def test_an_item_that_fails_when_it_is_run_again_keeps_what_it_has(night, edit, tmp_path):
    night(THREE_ROWS, 'ab')
    edit(lambda rows: rows[:-1])
    night("def f(url): assert url[-1] != 'b'; return {'k': 9}", 'abc', '--max-retries', 0)
    assert values(tmp_path, 'k') == [0, 1, 2, 0, 1, 9]
    assert night(THREE_ROWS, 'abc')[1] == ['b'] and values(tmp_path, 'k') == [0, 1, 2, 9, 0, 1, 2]


def test_unique_rows_and_required_fields_do_not_count_the_rows_that_are_replaced(night, edit, tmp_path):
    code = "def f(url): note(url); return [{'id': url + k, 'price': os.path.exists('mended') or None} for k in 'xy']"
    night(code, 'ab', '--unique-by', 'id')
    edit(lambda rows: [row | {'price': 5} for row in rows[:1]] + rows[2:])
    (tmp_path / 'mended').touch()
    assert night(code, 'ab', '--unique-by', 'id', '--required-fields', 'price')[1] == ['a', 'b']
    assert values(tmp_path, 'price') == [True] * 4


def test_a_crawl_keeps_its_failed_pages_and_redoes_a_deleted_one(night, edit, tmp_path):
    (tmp_path / 'down').touch()
    night(TREE, '0')
    (tmp_path / 'down').unlink()
    edit(lambda rows: rows[::-1])
    assert night(TREE, '0')[1] == ['2', '5', '6']
    edit(lambda rows: [row for row in rows if row['n'] != 5])
    assert night(TREE, '0')[1] == ['5'] and sorted(values(tmp_path, 'n')) == list(range(7))


def test_the_pages_of_a_cursor_are_renewed_together(night, edit, tmp_path):
    code = """
        def f(url, context):
            note(url)
            (page := context.user_data.get('page', 0)) < 2 and context.next_page(page=page + 1)
            return {'page': page}
    """
    night(code, 'ab', '--workers', 1)
    edit(lambda rows: [row for row in rows if (row['input'][-1], row['page']) != ('a', 1)])
    assert night(code, 'ab')[1] == ['a'] * 3
    assert sorted(values(tmp_path, 'page')) == [0, 0, 1, 1, 2, 2] and night(code, 'ab')[1] == []


def test_without_an_index_only_an_exact_name_counts(night, tmp_path):
    night(THREE_ROWS, ['a', 'b/', 'c#/1'])
    (tmp_path / 'out.jsonl.spawn-workers').unlink()
    assert night(THREE_ROWS, ['a', 'b', 'c#/2'])[1] == ['b', 'c#/2']
    assert night(THREE_ROWS, ['a', 'b', 'b/', 'c#/1'])[1] == []


def test_a_file_whose_naming_field_is_gone_is_refused_until_that_is_named(night, edit):
    night(THREE_ROWS, 'ab')
    edit(lambda rows: [{'link': row.pop('input'), **row} for row in rows])
    done, run = night(THREE_ROWS, 'abc')
    assert (done.returncode, run) == (1, []) and 'has the field "input" any more' in done.stderr
    assert night(THREE_ROWS, 'abc', '--match-field', 'link')[1] == ['c']


@pytest.mark.parametrize('version', [1, 2])
def test_an_older_index_is_migrated_and_then_notices_a_lost_row(version, night, edit, tmp_path):
    code = TREE.replace("return {'n': n}", "return None if n == 6 else {'n': n}")
    night(code, '0')
    downgrade(tmp_path, version, 'DROP TABLE open_links;' * (version == 1))
    assert night(code, '01')[1] == []
    edit(lambda rows: [row for row in rows if row['n'] != 3])
    assert night(code, '0')[1] == ['3']


def test_the_index_is_no_more_readable_than_its_result(night, tmp_path):
    night(THREE_ROWS, 'a')
    (tmp_path / 'out.jsonl').chmod(0o640)
    night(THREE_ROWS, 'b')
    assert [stat.S_IMODE(path.stat().st_mode) for path in tmp_path.glob('out.jsonl*')] == [0o640] * 2


@pytest.mark.parametrize(
    'worker', [('--worker', 'w.py:f', '--concurrency', 9), ('--command', 'tac | sed \'s/.*/{"input": "&"}/\'')]
)
def test_the_file_and_its_export_are_in_the_order_of_the_list(worker, cli, tmp_path):
    urls = [f'{HOME}/{number}' for number in range(40)]
    _, _, _, *flags = function_job(tmp_path, 'def f(url): time.sleep(0.01 * (int(url[-1]) % 4)); return {}', urls)
    cli('run', *worker, *flags, '--attach-item-as', 'item')
    assert values(tmp_path, 'input') == urls
    assert 'Written: 40 rows' in cli('export', job_folder(tmp_path), 'again.csv').stdout
    assert values(tmp_path, 'url', 'again.csv') == urls
    assert 'nothing was left' in cli('run', *worker, *flags, '--out', 'again.csv', '--skip-done').stdout


def test_export_refuses_what_is_no_job_and_the_jobs_own_files(cli, tmp_path):
    cli(*function_job(tmp_path, THREE_ROWS, ['a']))
    assert "Give a job's folder" in cli('export', '.', 'rows.csv').stderr
    assert 'would overwrite' in cli('export', job_folder(tmp_path), job_folder(tmp_path) / 'results.jsonl').stderr
    shutil.copy(tmp_path / 'list.txt', tmp_path / 'old.csv')
    assert 'replaced.csv' in said('Replaced', cli('export', job_folder(tmp_path), 'old.csv').stdout)


@pytest.mark.parametrize(
    ('name', 'extra', 'is_complete'),
    [('list.jsonl', '{"url": "https://shop.test/c",}', False), ('list.txt', '# Later\n\nMore shops', True)],
)
def test_a_list_with_a_line_that_could_not_be_read_is_incomplete(name, extra, is_complete, cli, record, tmp_path):
    function_job(tmp_path, THREE_ROWS, ['a'])
    lines = [json.dumps({'url': url}) if 'json' in name else url for url in (f'{HOME}/a', f'{HOME}/b')]
    (tmp_path / name).write_text('\n'.join([*lines, extra]))
    done = cli('run', '--worker', 'w.py:f', '--urls', name)
    assert (done.returncode, record('SUMMARY')['isComplete']) == (0, is_complete)
    assert ('1 line of the list could not be read' in done.stdout) != is_complete


def test_a_backup_that_is_put_back_reopens_its_links(night, tmp_path):
    (tmp_path / 'down').touch()
    night(TREE, '0')
    backup = (tmp_path / 'out.jsonl').read_bytes()
    (tmp_path / 'down').unlink()
    night(TREE, '0')
    (tmp_path / 'out.jsonl').write_bytes(backup)
    assert night(TREE, '0')[1] == ['2', '5', '6']


def test_a_backup_knows_its_own_lines_after_their_url_was_renewed(cli, edit, tmp_path):
    def run(skus):
        (tmp_path / 'list.csv').write_text('\n'.join(['url,sku', *(f'{HOME}/a,{sku}' for sku in skus)]))
        return cli('run', '--worker', 'w.py:f', '--urls', 'list.csv', '--out', 'out.jsonl', '--skip-done')

    function_job(tmp_path, 'def f(url, line): return line', ['a'])
    run('AB')
    backup = (tmp_path / 'out.jsonl').read_bytes()
    run('ABC')
    edit(lambda rows: rows[1:])
    assert 'still lacks rows of 1 URL' in said('Lacking', run('AC').stdout)
    run('ABC')
    (tmp_path / 'out.jsonl').write_bytes(backup)
    run('ABC')
    assert values(tmp_path, 'sku') == ['A', 'B', 'C']


@pytest.mark.parametrize(
    'worker',
    [
        ('--worker', 'w.py:f'),
        ('--command', 'sed \'s/.*/{"input": "&"}/\'', '--batch-size', 1),
    ],
)
def test_a_file_that_still_lacks_rows_of_a_shared_url_is_not_complete(worker, cli, edit, tmp_path):
    def run(skus):
        (tmp_path / 'list.csv').write_text('\n'.join(['url,sku', *(f'{HOME}/a,{sku}' for sku in skus)]))
        shutil.rmtree(tmp_path / 'storage', ignore_errors=True)
        flags = '--urls', 'list.csv', '--out', 'out.jsonl', '--skip-done', '--attach-item-as', 'item'
        printed = cli('run', *worker, *flags).stdout
        summary = json.loads((job_folder(tmp_path) / 'SUMMARY.json').read_text())
        return (
            printed.split(':')[0].strip(),
            'Lacking' in printed,
            summary['isComplete'],
            len(values(tmp_path, 'input')),
        )

    function_job(tmp_path, 'def f(url, context): return {}', ['a'])
    run('ABC')
    edit(lambda rows: rows[1:])
    assert run('AC') == ('Not fully checked', True, None, 2)
    assert 'is not fully checked' in (job_folder(tmp_path) / 'REPORT.html').read_text()
    assert run('ABC') == ('Complete', False, True, 3)
    assert [item['userData']['sku'] for item in values(tmp_path, 'item')] == list('ABC')


@pytest.mark.parametrize('index', ['present', 'older', 'none'])
def test_a_new_payload_for_a_known_url_is_a_new_item_if_the_index_can_tell(index, cli, tmp_path):
    def run(payloads):
        (tmp_path / 'list.csv').write_text('\n'.join(['url,method,payload', *(f'{HOME}/a,POST,{p}' for p in payloads)]))
        printed = cli('run', '--worker', 'w.py:f', '--urls', 'list.csv', '--out', 'out.jsonl', '--skip-done').stdout
        verdicts.append(printed.split(':')[0].strip())
        return ''.join(values(tmp_path, 'p'))

    verdicts = []

    function_job(tmp_path, "def f(url, context): note(url); return {'p': context.request.payload}", ['a'])
    run('AB')
    if index == 'none':
        (tmp_path / 'out.jsonl.spawn-workers').unlink()
    elif index == 'older':  # That knew a request only by its URL.
        downgrade(tmp_path, 2, f'DELETE FROM finished WHERE item != {item_key(f"{HOME}/a")};')
    assert [run('ABC'), run('D'), run('ABCD')] == (['ABC', 'ABCD', 'ABCD'] if index == 'present' else ['AB'] * 3)
    assert len(called(tmp_path)) == (4 if index == 'present' else 2)
    assert verdicts[1] == verdicts[3] == ('Complete' if index == 'present' else 'Not fully checked')


def test_rows_of_a_shared_url_are_renewed_although_one_of_its_lines_has_lost_its_row(cli, edit, tmp_path):
    function_job(
        tmp_path, "def f(url, columns): return None if columns['sku'] in open('gone').read() else columns", ['a']
    )
    (tmp_path / 'list.csv').write_text('\n'.join(['url,sku', *(f'{HOME}/a,{sku}' for sku in 'ABC')]))
    for gone in ('', 'B'):
        (tmp_path / 'gone').write_text(gone)
        printed = cli('run', '--worker', 'w.py:f', '--urls', 'list.csv', '--out', 'out.jsonl', '--skip-done').stdout
        kept = values(tmp_path, 'sku')
        edit(lambda rows: rows[1:])
    assert (printed.split(':')[0].strip(), kept) == ('Complete', ['A', 'C'])


def test_renewing_one_request_of_an_actor_keeps_the_rows_of_the_others_to_its_url(cli, edit, tmp_path):
    def run(payloads):
        (tmp_path / 'list.csv').write_text('\n'.join(['url,method,payload', *(f'{HOME}/a,POST,{p}' for p in payloads)]))
        flags = '--out', 'out.jsonl', '--skip-done', '--match-field', 'input'
        return cli('run', '--worker', './actor', '--urls', 'list.csv', *flags).stdout.split(':')[0].strip()

    function_job(tmp_path, "def f(url, context): return {'p': context.request.payload}", ['a'])
    cli('make-actor', 'w.py:f', './actor')
    run('ABC')
    edit(lambda rows: [row for row in rows if row['p'] != 'A'])
    assert (run('A'), sorted(values(tmp_path, 'p'))) == ('Not fully checked', ['B', 'C'])
    assert (run('ABC'), sorted(values(tmp_path, 'p'))) == ('Complete', ['A', 'B', 'C'])


@pytest.mark.parametrize('is_deleted', [True, False])
def test_a_stopped_job_does_not_resume_past_rows_that_were_lost_in_its_pause(is_deleted, night, edit, spawn, tmp_path):
    code = "def f(url): note(url); url[-1] == 'z' and wait_for('go'); return {}"
    night(code, 'ab')
    process = spawn(*function_job(tmp_path, code, [f'{HOME}/{each}' for each in 'abcz']), '--skip-done')
    wait_until(lambda: f'{HOME}/z' in called(tmp_path))
    stop(process)
    (tmp_path / 'out.jsonl').unlink() if is_deleted else edit(lambda rows: rows[1:])
    (tmp_path / 'go').touch()
    night(code, 'abcz')
    assert sorted(url[-1] for url in values(tmp_path, 'input')) == list('abcz')


def test_items_that_a_command_passed_over_in_silence_are_not_finished(cli, tmp_path):
    _, _, _, *flags = function_job(tmp_path, '', [f'{HOME}/{each}' for each in 'abcdefgh'])
    rows = """sed 's/.*/{"url": "&"}/;p'"""
    cli('run', '--command', f'{{ grep "/[ab]$" || true; }} | {rows}', *flags, '--skip-done', '--workers', 1)
    cli('run', '--command', rows, *flags, '--skip-done')
    assert [url[-1] for url in values(tmp_path, 'url')] == sorted('abcdefgh' * 2)


def test_a_stopped_job_puts_back_its_own_rows(night, edit, spawn, tmp_path):
    code = "def f(url): note(url); url[-1] == 'z' and wait_for('go'); return [{'k': 0}, {'k': 1}]"
    process = spawn(*function_job(tmp_path, code, [f'{HOME}/{each}' for each in 'abz']), '--skip-done', '--workers', 1)
    wait_until(lambda: f'{HOME}/z' in called(tmp_path))
    stop(process)
    edit(lambda rows: rows[1:])
    (tmp_path / 'go').touch()
    assert night(code, 'abz')[1] == ['z']
    assert sorted(url[-1] for url in values(tmp_path, 'input')) == list('aabbzz')


def test_a_new_line_of_a_url_that_was_shared_is_run_although_it_comes_alone(cli, tmp_path):
    function_job(tmp_path, 'def f(url, columns): return columns', ['a'])
    for skus in ('AB', 'C', 'A'):
        (tmp_path / 'list.csv').write_text('\n'.join(['url,sku', *(f'{HOME}/a,{sku}' for sku in skus)]))
        cli('run', '--worker', 'w.py:f', '--urls', 'list.csv', '--out', 'out.jsonl', '--skip-done')
    assert values(tmp_path, 'sku') == ['A', 'B', 'C']


def test_rows_get_their_lines_attached_if_their_run_has_only_one_url(cli, tmp_path):
    (tmp_path / 'list.csv').write_text('\n'.join(['url,sku', *(f'{HOME}/a,{sku}' for sku in 'ABC')]))
    flags = '--urls', 'list.csv', '--out', 'out.jsonl', '--workers', 1, '--attach-item-as', 'item'
    cli('run', '--command', 'sed \'s/.*/{"url": "&"}/\'', *flags)
    assert [item['userData']['sku'] for item in values(tmp_path, 'item')] == list('ABC')


def test_a_file_that_was_cut_within_a_row_is_refused_with_that_rows_number(cli, tmp_path):
    function_job(tmp_path, 'def f(url): return {}', 'abc')
    flags = 'run', '--worker', 'w.py:f', '--urls', 'list.csv', '--out', 'out.jsonl', '--skip-done'
    (tmp_path / 'list.csv').write_text('\n'.join(f'{HOME}/{name}' for name in 'abc'))
    cli(*flags)
    (tmp_path / 'out.jsonl').write_bytes((tmp_path / 'out.jsonl').read_bytes()[:-5])
    assert 'Fix its row 3,' in cli(*flags).stderr
