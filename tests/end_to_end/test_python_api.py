import asyncio
import signal
import subprocess
import sys

import pytest
from support.results import items, urls_in, visits
from support.waiting import eventually, wait_until

import spawn_workers

_CALLER = """
import asyncio, csv, logging, os, resource, signal, sys

def everything_global():
    loggers = [logging.getLogger(name) for name in (None, 'spawn_workers')]
    return [
        dict(os.environ), os.getcwd(), sys.stdout, sys.stderr, sys.excepthook,
        [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGCHLD)],
        [(each.level, each.propagate, list(each.handlers)) for each in loggers],
        resource.getrlimit(resource.RLIMIT_NOFILE), csv.field_size_limit(),
        sys.getrecursionlimit(), sys.get_int_max_str_digits(),
    ]

async def cell():
    before = everything_global()
    import spawn_workers.worker
    assert not [name for name in sys.modules if name.startswith(('spawn_workers.local_job', 'spawn_workers.ranges'))]
    result = spawn_workers.run(command='python scrape.py', urls='urls.csv')
    assert everything_global() == before, (everything_global(), before)
    print(result.summary.status, len(list(result.rows())))

resource.setrlimit(resource.RLIMIT_NOFILE, (256, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
for name in ('NO_PROXY', 'no_proxy'):
    del os.environ[name]
os.environ['HTTP_PROXY'] = os.environ['http_proxy'] = os.environ['APIFY_API_BASE_URL']  # It refuses connections.
asyncio.run(cell())
"""


@pytest.fixture(autouse=True)
def _in_the_tests_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_run_works_inside_a_running_loop_and_changes_nothing_global(script, tmp_path):
    (tmp_path / 'urls.csv').write_text('url,sku\n' + ''.join(f'{url},1\n' for url in items(1, 2)))
    done = subprocess.run([sys.executable, '-c', _CALLER], capture_output=True, text=True, timeout=120, check=False)
    assert done.stdout == 'SUCCEEDED 2\n', done.stderr


async def test_the_result_accounts_for_every_item(script, tmp_path):
    urls = items(0, 1, 2, 'dead', 'crash')
    result = await spawn_workers.run_async(command=script[1], urls=iter(urls), out='rows.csv', worker_count=1)
    assert (result.summary.status, result.summary.items_without_rows) == ('PARTIAL', 1)
    assert 'tolerated_failed_percent' in result.summary.message
    assert sorted(row['url'] for row in result.rows()) == urls_in(tmp_path / 'rows.csv') == urls[:3]
    assert [item['url'] for item in result.items_without_rows()] == urls[3:4]
    assert [(item['url'], bool(item['#error'])) for item in result.failed_items()] == [(url, True) for url in urls[3:]]
    assert sum(cause.count for cause in result.failures().causes) == 2


async def test_cancelling_stops_the_job_and_the_same_call_resumes(quick_actor):
    (quick_actor / 'hold').touch()
    urls = items(0, 'slow')
    given = {'worker': quick_actor, 'urls': urls, 'worker_count': 1, 'split_strategy': 'even', 'batch_size': 1}
    job = asyncio.create_task(spawn_workers.run_async(**given))
    await eventually(lambda: urls[1] in visits(quick_actor))
    job.cancel()
    with pytest.raises(asyncio.CancelledError):
        await job
    (quick_actor / 'hold').unlink()
    result = await spawn_workers.run_async(**given)
    assert ([row['url'] for row in result.rows()], visits(quick_actor).count(urls[0])) == (urls, 1)


def test_an_interrupt_reaches_the_caller_once_the_job_has_stopped(script, record, tmp_path):
    (tmp_path / 'hold').touch()
    code = f'import spawn_workers; spawn_workers.run(command={script[1]!r}, urls={items("slow")})'
    code = f'import signal; signal.signal(signal.SIGINT, signal.default_int_handler); {code}'
    with subprocess.Popen([sys.executable, '-c', code], stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: visits(tmp_path))
        process.send_signal(signal.SIGINT)
        assert 'KeyboardInterrupt' in process.communicate(timeout=60)[1].splitlines()
    assert record('SUMMARY')['status'] == 'ABORTED'


@pytest.mark.parametrize(
    ('given', 'told'),
    [
        ({'worker_cuont': 2}, 'Did you mean worker_count'),
        ({'worker_count': 0}, '^worker_count: '),
        ({'urls': 'absent.csv'}, 'absent.csv'),
        ({'storage': '/dev/null'}, '/dev/null'),
    ],
)
def test_a_refusal_is_one_exception(given, told):
    with pytest.raises(spawn_workers.JobError, match=told):
        spawn_workers.run(**{'command': 'true', 'urls': items(1)} | given)
