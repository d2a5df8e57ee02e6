"""`--out` never destroys a result."""

import pytest
from support.results import items, job_folder, report_text, rows_in, said, urls_in, visits


@pytest.mark.parametrize('name', ['rows.jsonl', 'rows.json', 'rows.csv'])
def test_skip_done_runs_only_what_is_new_and_adds_it(name, cli, script, url_file, tmp_path):
    for urls in (items(1, 2), items(0, 1, 2, 3)):
        done = cli('run', *script, '--urls', url_file(urls), '--out', name, '--skip-done')
        assert (done.returncode, urls_in(tmp_path / name)) == (0, urls), done.stderr
    assert sorted(visits(tmp_path)) == urls


def test_the_redo_command_adds_what_was_missing_once(cli, shell, script, tmp_path):
    urls = items(0, 1, 2, 3, 'crash', 'dead')
    (tmp_path / 'list.csv').write_text('Page,sku\n' + ''.join(f'{url},0{at}\n' for at, url in enumerate(urls)))
    flags = '--urls', 'list.csv', '--url-column', 'Page', '--attach-item-as', 'item', '--out', "shop's rows.csv"
    done = cli('run', *script, *flags)
    command, folder = report_text(tmp_path, '#next pre'), job_folder(tmp_path)
    assert command == f'spawn-workers redo {folder}'
    assert said('Redo', done.stdout) == f'spawn-workers redo {folder.relative_to(tmp_path)}'

    (tmp_path / 'mended').touch()
    assert [shell(command, cwd=tmp_path.parent).returncode for _ in range(2)] == [0, 0]
    rows = sorted((row['sku'], row['url']) for row in rows_in(tmp_path / "shop's rows.csv"))
    assert rows == [(f'0{at}', url) for at, url in enumerate(urls)]


def test_a_copy_of_the_failed_items_adds_too(cli, script, url_file, tmp_path):
    urls = items(0, 1, 'crash')
    done = cli('run', *script, '--urls', url_file(urls), '--out', 'rows.jsonl')
    (tmp_path / 'again.jsonl').write_bytes((tmp_path / said('Missing', done.stdout)).read_bytes())
    (tmp_path / 'mended').touch()
    done = cli('run', *script, '--urls', 'again.jsonl', '--out', 'rows.jsonl')
    assert (said('Rows', done.stdout), urls_in(tmp_path / 'rows.jsonl')) == ('rows.jsonl (1 added)', urls)


def test_a_worker_that_does_nothing_destroys_nothing(cli, url_file, tmp_path):
    (tmp_path / 'rows.jsonl').write_text(before := '{"url": "from before"}\n')
    done = cli('run', '--command', 'true', '--urls', url_file(items(1)), '--out', 'rows.jsonl')
    if (tmp_path / 'rows.jsonl').read_text() != before:
        assert said('Replaced', done.stdout).startswith('The new result is empty.')
        assert (tmp_path / said('Replaced', done.stdout).split()[-1]).read_text() == before


@pytest.mark.parametrize('flags', [('--urls', 'list.json'), ('--input', 'list.json'), ('--urls', '-')])
def test_the_list_or_the_input_is_refused_as_out_under_any_name(flags, spawn, script, tmp_path):
    (tmp_path / 'list.json').write_text(content := '{"inputUrls": ["http://127.0.0.1/"]}')
    (tmp_path / 'other.json').hardlink_to(tmp_path / 'list.json')
    with (tmp_path / 'list.json').open() as file:
        process = spawn('run', *script, *flags, '--out', '~/other.json', env={'HOME': str(tmp_path)}, stdin=file)
    assert 'would overwrite' in process.communicate(timeout=60)[1]
    assert (process.returncode, (tmp_path / 'list.json').read_text()) == (1, content)


def test_odd_rows_reach_a_csv_whole_and_count_as_done(cli, script, url_file, tmp_path):
    urls = items(0, 'odd-digits', 'odd-levels', 'odd-bytes')
    for listed in (urls, urls + items(1)):
        done = cli('run', *script, '--urls', url_file(listed), '--out', 'rows.csv', '--skip-done', '--unique-by', 'url')
        assert done.returncode == 0, done.stdout + done.stderr
    text = (tmp_path / 'rows.csv').read_text()
    assert all(text.count(value) == 1 for value in ('7' * 5000, '[' * 5000 + ']' * 5000, 'x' * 9_400_000))
    assert sorted(visits(tmp_path)) == sorted(listed)


def test_a_report_that_cannot_be_written_does_not_end_the_job(cli, script, url_file, tmp_path):
    blocks = 'for job in storage/spawn-workers/*-*; do until mkdir -p $job/.REPORT.html.part; do :; done; done'
    done = cli('run', '--command', f'{blocks}; {script[1]}', '--urls', url_file(items(0, 1)), '--out', 'rows.jsonl')
    assert (done.returncode, urls_in(tmp_path / 'rows.jsonl')) == (0, items(0, 1))
    assert done.stderr.count('REPORT could not be written') == 1
