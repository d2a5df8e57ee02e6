"""A function's context and setup, in real workers."""

import json
import signal

import pytest
from function_jobs import called, calls, delivered, function_job, reasons, stop
from support.results import rows_in, said
from support.waiting import wait_until

SETUP = ('--setup', 'w.py:setup')
PLAIN_SETUP = """
def setup():
    note('open')
    yield threading.get_ident()
    time.sleep(0.1)
    note('close')
"""
ASYNC_SETUP = """
async def setup():
    note('open')
    yield 1
    await asyncio.sleep(0.1)
    note('close')
"""


def lives(folder):
    return called(folder).count('open'), called(folder).count('close')


@pytest.mark.parametrize(
    'signature',
    ['item, context', 'item, data, context', 'item, data=None, *, context', 'context', 'item, context, data'],
)
def test_the_context_goes_to_its_parameter(signature, cli, tmp_path):
    got = "[context.request.url, locals().get('item', 'a'), locals().get('data', {})]"
    code = f"def f({signature}): return {{'got': {got}}}"
    cli(*function_job(tmp_path, code, ['a']))
    assert [row['got'] for row in rows_in(tmp_path / 'out.jsonl')] == [['a', 'a', {}]]


def test_the_attempt_rises_with_each_error_and_only_the_last_ones_links_count(cli, tmp_path):
    code = """
        def f(item, context):
            if item == 'a':
                context.follow(f'from {context.attempt}')
                if context.attempt == 1:
                    try:
                        context.retry(after=0.1)
                    except Exception:
                        return {'swallowed': True}
                assert context.attempt > 2
            return context.params
    """
    flags = '--worker-input', '{"size": 5, "day": "sunday"}', '--param', 'day=a=b', '--max-retries', 1
    cli(*function_job(tmp_path, code, ['a']), *flags)
    assert rows_in(tmp_path / 'out.jsonl') == [{'input': each, 'size': 5, 'day': 'a=b'} for each in ('a', 'from 3')]


def test_the_links_of_a_page_without_its_required_fields_do_not_count(cli, tmp_path):
    code = "def f(item, context): note(item); context.follow('captcha'); return {'price': None}"
    cli(*function_job(tmp_path, code, ['a']), '--required-fields', 'price', '--max-retries', 0)
    assert called(tmp_path) == ['a']


def test_final_errors_are_not_retried_and_pause_no_host(cli, record, tmp_path):
    code = """
        class Refused(Exception):
            status_code = 451
        async def f(item, context):
            note(item)
            if int(item) < 120:
                async def give_up(): context.fail('delisted')
                async with asyncio.TaskGroup() as group:
                    group.create_task(give_up())
            elif int(item) < 140:
                raise Refused
            return {}
    """
    cli(*function_job(tmp_path, code, range(141)), '--concurrency', 1, '--workers', 1)
    assert (len(called(tmp_path)), delivered(tmp_path)) == (141, ['140'])
    assert reasons(record)['0'].startswith('delisted')


@pytest.mark.parametrize('item', ['tea', 'http://127.0.0.1/api'])
def test_a_redo_resumes_from_the_page_that_failed(item, cli, shell, tmp_path):
    code = """
        def f(item, context):
            note(page := context.user_data.get('page', 0))
            if page == 2 and not os.path.exists('mended'):
                context.fail('broken')
            context.next_page(page=min(page + 1, 3))
            return {'page': page}
    """
    redo = said('Redo', cli(*function_job(tmp_path, code, [item])).stdout)
    (tmp_path / 'mended').touch()
    assert 'next_page got the same keys twice' in shell(redo).stderr
    shell(redo)
    assert [row['page'] for row in rows_in(tmp_path / 'out.jsonl')] == [0, 1, 2, 3]
    assert called(tmp_path) == [0, 1, 2, 2, 3]


def test_further_pages_reach_a_file_that_has_been_edited(cli, tmp_path):
    code = """
        def f(item, context):
            page = context.user_data.get('page', 0)
            page == 1 and not os.path.exists('mended') and context.fail('broken')
            page < 2 and context.next_page(page=page + 1)
            context.redirected_to('/v2/api')
            return {'page': page, 'name': 'typo'}
    """
    cli(*(job := function_job(tmp_path, code, ['http://127.0.0.1/api'])))
    (tmp_path / 'out.jsonl').write_text((tmp_path / 'out.jsonl').read_text().replace('typo', 'fixed'))
    (tmp_path / 'mended').touch()
    cli(*job, '--skip-done')
    assert [row['page'] for row in rows_in(tmp_path / 'out.jsonl')] == [0, 1, 2]


def test_a_redo_adds_a_further_page_to_a_file_without_an_index(cli, shell, tmp_path):
    code = """
        def f(item, context):
            context.user_data or context.next_page(page=2)
            context.user_data and not os.path.exists('mended') and context.fail('broken')
            return context.user_data
    """
    redo = said('Redo', cli(*function_job(tmp_path, code, ['http://127.0.0.1/api'])).stdout)
    (tmp_path / 'out.jsonl.spawn-workers').unlink()
    (tmp_path / 'mended').touch()
    shell(f'{redo} --skip-done')
    assert [row.get('page') for row in rows_in(tmp_path / 'out.jsonl')] == [None, 2]


def test_a_redo_sends_the_post_that_failed_beside_others_to_its_url(cli, shell, tmp_path):
    code = """
        def f(item, context):
            context.follow('/api', payload={'q': 1}), context.follow('/api', payload='q=2', headers={'A': 'b'})
            if context.request.payload == 'q=2' and not os.path.exists('mended'):
                context.fail('broken')
            return {'sent': context.request[1:]}
    """
    redo = said('Redo', cli(*function_job(tmp_path, code, ['http://127.0.0.1/'])).stdout)
    (tmp_path / 'mended').touch()
    shell(redo), shell(redo)
    sent = [['GET', {}, None], ['POST', {}, '{"q": 1}'], ['POST', {'A': 'b'}, 'q=2']]
    assert [row['sent'] for row in rows_in(tmp_path / 'out.jsonl')] == sent


@pytest.mark.parametrize(
    'worker', [('--worker', 'w.py:f'), ('--worker', 'w.py:f', '--dry-run'), ('--each', 'echo'), ('--command', 'cat')]
)
def test_a_list_of_requests_is_refused_for_a_worker_that_cannot_see_them(worker, cli, tmp_path):
    function_job(tmp_path, 'def f(item, data): note(item)', ['a'])
    entries = [{'url': 'http://127.0.0.1/a', 'method': 'GET'}, {'url': 'http://127.0.0.1/b', 'method': 'POST'}]
    (tmp_path / 'list.jsonl').write_text('\n'.join(map(json.dumps, entries)))
    done = cli('run', *worker, '--urls', 'list.jsonl')
    assert (done.returncode, called(tmp_path), list(tmp_path.glob('storage/*/*'))) == (1, [], [])
    assert 'Line 2 of the list has the method POST' in done.stderr and 'context' in done.stderr


def test_a_link_with_a_payload_fails_for_such_a_worker(cli, record, tmp_path):
    code = "def f(item): note(item); return {'#follow': [{'url': '/b', 'method': 'PUT'}]}"
    cli(*function_job(tmp_path, code, ['http://127.0.0.1/a']))
    assert len(called(tmp_path)) == 1 and 'the method PUT' in reasons(record)['http://127.0.0.1/b']


@pytest.mark.parametrize(
    'setup',
    [
        "def setup(params): yield params['v']",
        "async def setup(): yield 'made'",
        "import contextlib\n@contextlib.contextmanager\ndef setup(params): yield params['v']",
        "import contextlib\n@contextlib.asynccontextmanager\nasync def setup(): yield 'made'",
        "def setup(): return 'made'",
        "async def setup(): return 'made'",
    ],
)
@pytest.mark.parametrize('kind', ['def', 'async def'])
def test_the_forms_of_a_setup(setup, kind, cli, tmp_path):
    code = f"note('import')\n{setup}\n{kind} f(item, context): return context.resource"
    cli(*function_job(tmp_path, code, ['a']), *SETUP, '--param', 'v=made')
    assert (rows_in(tmp_path / 'out.jsonl'), called(tmp_path)) == ([{'input': 'a', 'value': 'made'}], ['import'])


@pytest.mark.parametrize(
    ('code', 'concurrency', 'count'),
    [
        (PLAIN_SETUP + 'def f(item): note(item); time.sleep(600)', 1, 1),
        (PLAIN_SETUP + 'def f(item): note(item); time.sleep(600)', 3, 3),
        (PLAIN_SETUP + "def f(item): note(item); wait_for('never')", 3, 3),
        (ASYNC_SETUP + 'async def f(item): note(item); await asyncio.sleep(600)', 3, 1),
        (ASYNC_SETUP + 'async def f(item): note(item); time.sleep(600)', 3, 1),
    ],
    ids=['main thread', 'stuck threads', 'busy threads', 'tasks', 'blocked loop'],
)
def test_the_teardown_runs_after_ctrl_c_in_mid_item(code, concurrency, count, spawn, record, tmp_path):
    process = spawn(*function_job(tmp_path, code, ['a', 'b']), *SETUP, '--workers', 1, '--concurrency', concurrency)
    wait_until(lambda: 'a' in called(tmp_path))
    stop(process, signal.SIGINT)
    assert (lives(tmp_path), record('SUMMARY')['items']['waiting']) == ((count, count), 2)


@pytest.mark.parametrize('concurrency', [1, 2])
def test_a_worker_that_is_replaced_after_a_timeout_tears_down(concurrency, cli, record, tmp_path):
    code = PLAIN_SETUP + (
        "def f(item, context):\n    item == 'hangs' and wait_for('never')\n"
        '    time.sleep(0.3)\n    return context.resource == threading.get_ident()'
    )
    flags = '--workers', 1, '--concurrency', concurrency, '--item-timeout-secs', 1, '--max-retries', 0
    cli(*function_job(tmp_path, code, ['hangs', *range(8)]), *SETUP, *flags)
    assert [row['value'] for row in rows_in(tmp_path / 'out.jsonl')] == [True] * 8
    assert lives(tmp_path) == (2 * concurrency, 2 * concurrency) and len({call.pid for call in calls(tmp_path)}) == 2
    assert 'timed out' in reasons(record)['hangs']


@pytest.mark.parametrize('kind', ['def', 'async def'])
def test_a_setup_that_fails_stops_the_job_with_its_traceback(kind, spawn, tmp_path):
    code = f"{kind} setup():\n    note('open')\n    yield {{}}['browser']\n{kind} f(item): note(item)"
    process = spawn(*function_job(tmp_path, code, range(50)), *SETUP, '--concurrency', 2)
    errors = process.communicate(timeout=120)[1]
    assert process.returncode == 1 and 'The setup failed' in errors and "yield {}['browser']" in errors
    assert set(called(tmp_path)) == {'open'} and len(called(tmp_path)) <= 4


@pytest.mark.parametrize('concurrency', [1, 2])
def test_a_setup_that_outlasts_the_job_is_torn_down(concurrency, cli, tmp_path):
    code = f"""
        note('import')
        is_first = json.loads(open('calls.jsonl').readline())[2] == os.getpid()
        def setup():
            note('open')
            is_first or (wait_for('done'), time.sleep(1))
            yield
            note('close')
        def f(item):
            while open('calls.jsonl').read().count('open') < {2 * concurrency}: time.sleep(0.02)
            open('done', 'w')
    """
    cli(*function_job(tmp_path, code, ['a', 'b']), *SETUP, '--concurrency', concurrency)
    assert lives(tmp_path) == (2 * concurrency, 2 * concurrency)


@pytest.mark.parametrize(('kind', 'concurrency'), [('def', 1), ('def', 3), ('async def', 3)])
def test_a_worker_whose_resource_has_died_is_replaced(kind, concurrency, cli, tmp_path):
    code = f"""
        def setup():
            with open('calls.jsonl', 'a') as file:
                yield file
        {kind} f(item, context):
            note(item)
            item == '3' and is_first_call(item) and context.resource.close()
            return context.resource.tell()
    """
    cli(*function_job(tmp_path, code, range(30)), *SETUP, '--workers', 1, '--concurrency', concurrency)
    assert (len(delivered(tmp_path)), len({call.pid for call in calls(tmp_path)})) == (30, 2)


def test_a_teardown_that_fails_is_a_warning(cli, tmp_path):
    done = cli(*function_job(tmp_path, 'def setup(): yield; 1 / 0\ndef f(item): return {}', ['a']), *SETUP)
    assert done.returncode == 0 and 'Warning: The teardown failed: ZeroDivisionError' in done.stderr


@pytest.mark.parametrize(
    ('flags', 'named'),
    [
        (('--setup', 'w.py'), 'as in shop.py:browser'),
        (('--setup', 'gone.py:setup'), '"gone.py"'),
        (('--setup', 'w.py:gone'), 'has no "gone"'),
        (('--allowed-hosts', 'a|b'), '"a|b" is no host'),
        (('--limit', 0), '--limit must be'),
        (('--param', 'day'), 'day=monday'),
        (('--robots-user-agent', 'bot'), 'needs --respect-robots-txt'),
    ],
)
def test_a_wrong_flag_is_named(flags, named, cli, tmp_path):
    done = cli(*function_job(tmp_path, 'def f(item): note(item)', ['a']), *flags)
    assert done.returncode and named in done.stderr and not called(tmp_path)


def test_a_made_actor_has_a_context(cli, tmp_path):
    code = """
        from typing import TYPE_CHECKING
        if TYPE_CHECKING:
            from spawn_workers import Context
        def f(item, context):
            if item.endswith('/old'):
                context.redirected_to('/docs/new'), context.follow(['a', 'new', 'b'], {'kind': 'page'})
            if item.endswith('/b'):
                context.fail('delisted')
            return context.user_data
    """
    _, _, _, *flags = function_job(tmp_path, code, ['http://127.0.0.1/old'])
    assert cli('make-actor', 'w.py:f', 'actor').returncode == 0
    assert 'delisted' in cli('run', '--worker', './actor', *flags).stdout
    assert rows_in(tmp_path / 'out.jsonl')[1:] == [{'input': 'http://127.0.0.1/docs/a', 'kind': 'page'}]
