"""Any program as a worker: items on standard input, and rows on standard output."""

import shlex
import sys
import textwrap

import pytest
from support.waiting import eventually

from spawn_workers.errors import JobError

ECHO = """
    import json, sys
    for line in sys.stdin:
        print(json.dumps({'item': line.removesuffix('\\n')}))
"""


@pytest.fixture
def python(tmp_path):
    def command(script: str) -> str:
        (tmp_path / 'my script.py').write_text(textwrap.dedent(script))
        return f'{shlex.quote(sys.executable)} "my script.py"'

    return command


@pytest.fixture
def start(platform, client, tmp_path):
    """Start a command on some items, and return its run and its output."""

    async def start(command: str, items=(), memory_mbytes=None, **run_input):
        source, output = [client.dataset((await client.datasets().get_or_create()).id) for _ in range(2)]
        await source.push_items(list(items))
        run_input |= {'inputDatasetId': source.resource_id, 'outputDatasetId': output.resource_id}
        actor = client.actor(platform.add_command(command, tmp_path))
        started = await actor.start(run_input=run_input, memory_mbytes=memory_mbytes)
        return client.run(started.id), output

    return start


async def rows_of(output) -> list[dict]:
    return (await output.list_items()).items


async def test_a_range_arrives_as_typed_and_never_meets_a_shell(start, python, tmp_path, warnings):
    texts = ['$(touch made); `touch made` "ž" \\n', ' 007 ']
    items = [
        {'url': 'before'},
        {'url': 'http://shop.test/?a=1&b'},
        {},
        *({'text': text} for text in texts),
        {'url': 'x'},
    ]

    run, output = await start(f'cat | LANG=C {python(ECHO)}', items, offset=1, limit=4)

    assert (await run.wait_for_finish()).status == 'SUCCEEDED'
    assert [row['item'] for row in await rows_of(output)] == ['http://shop.test/?a=1&b', *texts]
    assert not (tmp_path / 'made').exists()
    assert not list(tmp_path.rglob('*.items'))
    assert warnings == []


async def test_an_item_with_line_breaks_stays_one_item(start, python, warnings):
    run, output = await start(python(ECHO), [{'text': 'two\r\nlines'}, {'text': 'a\nb'}])
    await run.wait_for_finish()

    assert await rows_of(output) == [{'item': 'two lines'}, {'item': 'a b'}]
    assert ['line breaks' in warning for warning in warnings] == [True]


@pytest.mark.parametrize(('command', 'rows'), [('sed \'s/.*/{"url":"&"}/\'', 20_000), ('true', 0)])
async def test_a_long_list_blocks_nothing_whether_it_is_read_or_not(start, command, rows):
    run, output = await start(command, ({'url': f'http://shop.test/{n:050}'} for n in range(20_000)))

    assert (await run.wait_for_finish()).status == 'SUCCEEDED'
    assert (await output.get()).item_count == rows


async def test_other_output_goes_to_the_log_with_one_warning_for_all_runs(start, python, warnings):
    script = r"""
        import sys
        sys.stdout.buffer.write(b'\xef\xbb\xbf{"n": 1}\r\nhello\n\n[1]\n{"n": NaN}\n{"n": "\xff"}\n{"n": 2}{"n": 3}\n')
        print('{"on": "stderr"}', file=sys.stderr)
        print('{"n": 4}', end='')
    """
    for _ in range(2):
        run, output = await start(python(script))
        await run.wait_for_finish()

    assert await rows_of(output) == [{'n': n} for n in (1, None, 2, 3, 4)]
    logged = {line.split(' ', 1)[1] for line in (await run.log().get()).splitlines()}
    assert logged == {'hello', '[1]', '{"n": "\ufffd"}', '{"on": "stderr"}'}
    assert ['not a JSON object' in warning for warning in warnings] == [True]


async def test_rows_show_at_once_and_a_kill_loses_only_the_line_that_it_cut(start, python, warnings):
    run, output = await start(python('import time; print(\'{"n": 1}\\n{"n": \', end=""); time.sleep(600)'))

    assert await eventually(lambda: rows_of(output)) == [{'n': 1}]
    await run.abort()

    assert (await run.wait_for_finish()).status == 'ABORTED'
    assert (await rows_of(output), warnings) == ([{'n': 1}], [])


async def test_a_command_fails_by_its_exit_code_and_keeps_its_rows(start):
    run, output = await start('echo \'{"n": 1}\'; exit 3')
    ended = await run.wait_for_finish()
    assert (ended.status, ended.exit_code, await rows_of(output)) == ('FAILED', 3, [{'n': 1}])


async def test_a_command_is_held_to_its_memory(start, python):
    run, _ = await start(python('import time; held = b"x" * 150 * 2**20; time.sleep(600)'), memory_mbytes=128)

    assert '128 MB of memory' in (await run.wait_for_finish()).status_message


async def test_a_run_whose_rows_cannot_be_stored_does_not_succeed(start, tmp_path):
    run, output = await start('until [ -e go ]; do sleep 0.05; done; echo {}')
    await output.delete()
    (tmp_path / 'go').touch()

    ended = await run.wait_for_finish()

    assert ended.status == 'FAILED'
    assert 'could not be stored' in ended.status_message


async def test_odd_rows_are_stored_and_can_be_passed_on(start, python, client, warnings, caplog):
    script = """
        print('{"digits":%s}' % ('7' * 5000))
        print('{"deep":%s}' % ('[' * 5000 + ']' * 5000))
        for size in (9 * 2**20 - 1, 9 * 2**20 + 1):
            print('{"big":"%s"}' % ('x' * (size - 10)))
    """
    run, output = await start(python(script))
    assert (await run.wait_for_finish()).status == 'SUCCEEDED'

    rows = (await output.get_items_as_bytes(item_format='jsonl', clean=True)).decode().splitlines()
    assert [len(row) for row in rows] == [5011, 10_009, 9 * 2**20 - 1]
    copy = client.dataset((await client.datasets().get_or_create()).id)
    for row in rows:
        await copy.push_items(f'[{row}]')
    assert len((await copy.get_items_as_bytes(item_format='csv')).splitlines()) == 4
    assert ['over 9 MiB' in warning for warning in warnings] == [True]
    assert not caplog.records


async def test_a_command_keeps_the_users_environment_but_does_not_log_the_token(start, monkeypatch):
    monkeypatch.setenv('APIFY_TOKEN', 'the-users-own')
    run, output = await start('echo "{\\"size\\": ${#APIFY_TOKEN}}"; echo $APIFY_TOKEN')
    await run.wait_for_finish()

    assert await rows_of(output) == [{'size': 13}]
    assert (await run.log().get()).split()[1:] == ['*********']


@pytest.mark.parametrize(
    ('command', 'message'),
    [
        (' ', 'is empty'),
        ('echo "open', 'Check its quotes'),
        ('DEBUG=1 no-such-program|cat', '"no-such-program", which was not found on PATH. Install it'),
        ('scrape.py', 'as in "python scrape.py"'),
        ('./scrape.py', 'not executable'),
        ('./gone.py', 'no such file'),
    ],
)
async def test_a_command_that_cannot_start_is_refused_before_any_run(platform, tmp_path, command, message):
    (tmp_path / 'scrape.py').touch()

    with pytest.raises(JobError, match=message):
        platform.add_command(command, tmp_path)


async def test_the_shells_own_words_are_not_taken_for_missing_programs(platform, tmp_path):
    commands = ['while read u; do :; done', 'cd . && ls', '(ls)', '"$SHELL" -c ls', 'f() { ls; }; f', 'A=$(ls a b) ls']

    assert len({platform.add_command(command, tmp_path) for command in commands}) == len(commands)


async def test_rows_that_crawlee_stores_show_as_progress_and_outlive_an_abort(start):
    run, output = await start("""
        folder="$CRAWLEE_STORAGE_DIR/datasets/default"; mkdir -p "$folder"; cd "$folder"
        echo '{"n": 1}' > 000000001.json; printf '{"n":' > 000000002.json; echo '{"n": 3}' > 000000003.json; sleep 600
    """)

    async def shows_all():
        return (await run.get()).status_message == 'Rows stored by Crawlee: 3'

    await eventually(shows_all)
    await run.abort()
    await run.wait_for_finish()

    assert await rows_of(output) == [{'n': 1}, {'n': 3}]
