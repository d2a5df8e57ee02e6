"""How failed items are counted, listed and redone."""

import shutil

import pytest
from function_jobs import called, delivered, function_job, reasons
from support.results import job_folder, rows_in, said

BY_NAME = """
    def f(item):
        if 'raises' in item:
            raise KeyError('price')
        if 'crashes' in item:
            os._exit(7)
        return None if 'empty' in item else {}
"""


@pytest.mark.parametrize(
    ('bad', 'flags', 'status'),
    [
        (['raises'] * 4 + ['crashes'], [], 'PARTIAL'),
        (['raises'] * 5 + ['crashes'], [], 'FAILED'),
        (['raises'] * 7, ['--tolerated-failed-percent', 70], 'PARTIAL'),
        (['raises'] * 2, ['--tolerated-failed-percent', 19], 'FAILED'),
        (['raises'] * 7, ['--tolerated-failed-items', 7], 'PARTIAL'),
        (['crashes'], ['--tolerated-failed-items', 0], 'FAILED'),
        (['empty'], ['--require-rows'], 'FAILED'),
        (['empty'], ['--require-rows', '--tolerated-failed-items', 1], 'PARTIAL'),
    ],
)
def test_the_tolerance_decides_the_status_and_the_exit_code(bad, flags, status, cli, record, tmp_path):
    good, bad = [f'good {n}' for n in range(10 - len(bad))], [f'{word} {n}' for n, word in enumerate(bad)]
    done = cli(*function_job(tmp_path, BY_NAME, good + bad), '--max-retries', 0, '--workers', 1, *flags)
    summary = record('SUMMARY')
    assert (summary['status'], summary['isComplete'], done.returncode) == (status, False, int(status == 'FAILED'))
    assert summary['items'] == {'total': 10, 'done': len(good), 'failed': len(bad), 'running': 0, 'waiting': 0}
    assert (summary['itemsWithoutRows'], list(reasons(record)), delivered(tmp_path)) == (len(bad), bad, good)


def test_missing_items_are_listed_with_their_errors_which_a_redo_ignores(cli, shell, tmp_path):
    code = """
        def f(url, data):
            note(url)
            if data['sku'] == os.environ.get('BAD'):
                raise KeyError('price')
            return {'data': data}
    """
    urls = [f'http://shop.test/{sku}' for sku in 'abc']
    job = *function_job(tmp_path, code, urls)[:3], '--max-retries', 0, '--attach-item-as', 'item'
    (tmp_path / 'list.csv').write_text('url,sku\n' + ''.join(f'{url},{url[-1]}\n' for url in urls))
    done = cli(*job, '--urls', 'list.csv', '--out', 'out.jsonl', env={'BAD': 'b'})
    item = {'url': urls[1], 'userData': {'sku': 'b'}}
    for name in ('failed-items', 'missing-items', 'items-without-rows'):
        (listed,) = rows_in(job_folder(tmp_path) / f'{name}.jsonl')
        assert listed.pop('#error').startswith("KeyError: 'price' (w.py, line") and listed == item
    shutil.copy(job_folder(tmp_path) / 'failed-items.jsonl', tmp_path / 'copy.jsonl')

    assert shell(said('Redo', done.stdout)).returncode == 0
    assert cli(*job, '--urls', 'copy.jsonl', '--out', 'other.jsonl').returncode == 0
    assert (called(tmp_path)[3:], delivered(tmp_path)) == ([urls[1]] * 2, urls)
    row = {'input': urls[1], 'data': {'sku': 'b'}, 'item': item}
    assert row in rows_in(tmp_path / 'out.jsonl') and rows_in(tmp_path / 'other.jsonl') == [row]


def test_an_error_inside_a_row_fails_its_item_and_nan_becomes_null(cli, record, tmp_path):
    code = """
        def f(item):
            return {'sizes': map(float if item == 'nan' else int, ['1', item, '3']), 'name': 'NaN', 'most': 1e999}
    """
    cli(*function_job(tmp_path, code, ['2', 'x', 'nan']), '--max-retries', 0)
    assert sorted(rows_in(tmp_path / 'out.jsonl'), key=lambda row: row['input']) == [
        {'input': '2', 'sizes': [1, 2, 3], 'name': 'NaN', 'most': None},
        {'input': 'nan', 'sizes': [1, None, 3], 'name': 'NaN', 'most': None},
    ]
    assert reasons(record)['x'].startswith('ValueError: invalid literal')
    assert record('SUMMARY')['status'] == 'PARTIAL'
