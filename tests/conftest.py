"""Fixtures for all tests, and the guard that keeps them away from the real Apify."""

import compileall
import gc
import os
import socket
from pathlib import Path

import pytest
from apify_client import ApifyClientAsync
from support.node import npm_install
from support.pushing import pushing
from support.site import Site
from xdist import is_xdist_worker

from spawn_workers.cli import GC_OBJECTS
from spawn_workers.emulator import Emulator

ROOT = Path(__file__).parent.parent


def pytest_sessionstart(session):
    """Under PYTHONDONTWRITEBYTECODE, each of the hundreds of processes that tests start would compile the package."""
    if not is_xdist_worker(session):
        compileall.compile_dir(ROOT / 'src', quiet=2)


def pytest_itemcollected(item):
    """Mark the tests that ask for a fixture that needs Node."""
    if {'js_worker', 'legacy_worker', 'apify_cli'} & set(item.fixturenames):
        item.add_marker('external')


def pytest_collection_finish():
    """Collect garbage as rarely as the command line does, and never look through the modules again."""
    gc.freeze()
    gc.set_threshold(GC_OBJECTS)


@pytest.fixture(scope='session', autouse=True)
def _no_real_apify(tmp_path_factory):
    """Hide the developer's account, and send the SDKs and apify-cli to a port of ours that refuses connections."""
    with pytest.MonkeyPatch.context() as patch, socket.socket() as nobody:
        nobody.bind(('127.0.0.1', 0))
        for name in list(os.environ):
            if name.startswith(('APIFY_', 'ACTOR_', 'CRAWLEE_')):
                patch.delenv(name)
        for name in ('APIFY_API_BASE_URL', 'APIFY_API_PUBLIC_BASE_URL', 'APIFY_CLIENT_BASE_URL'):
            patch.setenv(name, f'http://127.0.0.1:{nobody.getsockname()[1]}')
        for name in (
            'APIFY_CLI_DISABLE_TELEMETRY',
            'APIFY_CLI_SKIP_UPDATE_CHECK',
            'APIFY_CLI_SKIP_RENTAL_SUNSET_NOTICE',
            'APIFY_DISABLE_KEYRING',
        ):
            patch.setenv(name, '1')
        # apify-cli keeps its login in this folder, which it takes relative to ~/.apify.
        logins = os.path.relpath(tmp_path_factory.mktemp('apify-cli'), Path.home() / '.apify')
        patch.setenv('__APIFY_INTERNAL_TEST_AUTH_PATH__', logins)
        unproxied = ','.join(filter(None, [os.environ.get('no_proxy'), os.environ.get('NO_PROXY'), '127.0.0.1']))
        for name in ('NO_PROXY', 'no_proxy'):
            patch.setenv(name, unproxied)
        yield


@pytest.fixture(scope='session')
def site():
    with Site() as server:
        yield server


@pytest.fixture(scope='session')
def python_worker() -> Path:
    return ROOT / 'examples/python-worker'


@pytest.fixture(scope='session')
def js_worker() -> Path:
    return npm_install(ROOT / 'examples/js-worker')


@pytest.fixture(scope='session')
def legacy_worker() -> Path:
    return npm_install(ROOT / 'tests/workers/legacy')


@pytest.fixture(scope='session')
def parent_actor() -> Path:
    return ROOT / 'examples/parent'


@pytest.fixture(scope='session')
def puppet_worker() -> Path:
    return ROOT / 'tests/workers/puppet'


@pytest.fixture(scope='session')
def apify_cli() -> Path:
    """The `apify` executable."""
    return npm_install(ROOT / 'tests/node') / 'node_modules/.bin/apify'


@pytest.fixture
def push(apify_cli, tmp_path):
    with pushing(apify_cli, tmp_path.name) as push_folder:
        yield push_folder


@pytest.fixture
def warnings() -> list[str]:
    """What `platform` has warned of."""
    return []


@pytest.fixture
async def platform(tmp_path, warnings):
    async with Emulator(tmp_path / 'state', memory_mbytes=8192, on_warning=warnings.append) as opened:
        yield opened


@pytest.fixture
def client(platform) -> ApifyClientAsync:
    return ApifyClientAsync(platform.token, api_url=platform.url, max_retries=0)
