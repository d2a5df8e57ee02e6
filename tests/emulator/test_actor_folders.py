"""What the emulator makes of a folder: its command, its memory, its input, and what it lacks."""

import json
import sys
import venv
from pathlib import Path

import pytest
from apify_client.errors import ApifyApiError

from spawn_workers.emulator.actors.folders import ActorFolder
from spawn_workers.errors import JobError

SCHEMA = {
    'type': 'object',
    'required': ['shop'],
    'properties': {
        'shop': {'type': 'string', 'prefill': 'north'},
        'depth': {'type': 'integer', 'default': 2, 'nullable': True},
        'pages': {'type': 'array', 'items': {'type': 'object', 'properties': {'method': {'default': 'GET'}}}},
    },
}


@pytest.fixture
def folder_with(tmp_path):
    def make(files: dict) -> Path:
        folder = tmp_path.resolve() / 'actor'
        folder.mkdir()
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return folder

    return make


@pytest.fixture
def node_on_path(monkeypatch):
    monkeypatch.setattr('shutil.which', lambda program: program)


@pytest.mark.usefixtures('node_on_path')
@pytest.mark.parametrize(
    ('files', 'command'),
    [
        ({'src/__main__.py': '', 'src/main.py': ''}, [sys.executable, '-m', 'src']),
        ({'src/shop/__main__.py': ''}, [sys.executable, '-m', 'src.shop']),
        ({'shop/__main__.py': ''}, [sys.executable, '-m', 'shop']),
        ({'main.py': ''}, [sys.executable, 'main.py']),
        ({'main.js': ''}, ['node', 'main.js']),
        ({'package.json': {'main': 'app.js'}, 'app.js': '', 'main.py': ''}, ['node', 'app.js']),
        ({'package.json': {'scripts': {'start': 'node --no-warnings a.js'}}}, ['node', '--no-warnings', 'a.js']),
        ({'package.json': {'scripts': {'start': 'node a.js && node b.js'}}}, ['npm', 'start']),
        ({'package.json': {'scripts': {'start': 'node a.js', 'prestart': 'tsc'}}}, ['npm', 'start']),
        ({'package.json': {'scripts': {'start': 'tsx src/main.ts'}}}, ['npm', 'start']),
    ],
)
def test_entry_point(folder_with, files, command):
    assert ActorFolder.read(folder_with(files)).command == command


@pytest.mark.usefixtures('node_on_path')
@pytest.mark.parametrize(
    ('files', 'message'),
    [
        ({}, 'is not an Actor'),
        ({'src/a/__main__.py': '', 'src/b/__main__.py': ''}, 'is not an Actor'),
        ({'package.json': {}}, 'has nothing to run'),
        ({'package.json': '[]'}, 'must hold a JSON object'),
        ({'main.py': '', '.actor/actor.json': '{'}, r'actor\.json is not valid JSON'),
        ({'main.py': '', '.actor/actor.json': {'input': './gone.json'}}, r'Cannot read .*gone\.json'),
        ({'main.js': '', 'package.json': {'dependencies': {'absent': '1'}}}, 'needs absent. Run: cd .* && npm install'),
        (
            {'main.py': '', 'requirements.txt': '# Ours\napify >= 4\nabsent[x]==1  # Why\nold; python_version < "3"'},
            r'needs absent\. Run: cd .* -m venv \.venv && \.venv/bin/python -m pip install -r requirements\.txt',
        ),
        ({'main.py': '', 'pyproject.toml': '[project]\ndependencies = ["absent"]'}, r'needs absent.*pip install \.$'),
        ({'main.py': '', 'requirements.txt': 'apify', '.venv/bin/python': ''}, r'does not run\. Delete that \.venv'),
    ],
)
def test_a_folder_that_cannot_run_is_refused_with_the_fix(folder_with, files, message):
    with pytest.raises(JobError, match=message):
        ActorFolder.read(folder_with(files))


def test_a_missing_folder_and_missing_node_are_named(folder_with, monkeypatch):
    folder = folder_with({'main.js': ''})
    monkeypatch.setenv('PATH', str(folder))

    with pytest.raises(JobError, match='is not a folder'):
        ActorFolder.read(folder / 'typo')
    with pytest.raises(JobError, match='`node` is not on PATH'):
        ActorFolder.read(folder)


async def test_a_worker_runs_with_its_own_venv_and_variables(platform, client, folder_with):
    definition = {'environmentVariables': {'SHOP': 'north', 'KEY': '@secret'}}
    script = 'import os, sys; print(sys.prefix, os.environ["SHOP"], "KEY" in os.environ)'
    folder = folder_with({'main.py': script, '.actor/actor.json': definition})
    venv.create(folder / '.venv', symlinks=True)

    run = await client.actor(platform.add_actor(folder)).start(wait_for_finish=30)

    assert f'{folder / ".venv"} north False' in await client.log(run.id).get()
    (folder / 'requirements.txt').write_text('apify')
    with pytest.raises(JobError, match=r'needs apify\. Run: cd \S+ && \.venv/bin/python -m pip install'):
        platform.add_actor(folder)


async def test_a_run_fails_when_its_folder_is_gone(platform, client, folder_with):
    folder = folder_with({'main.py': ''})
    actor = client.actor(platform.add_actor(folder))
    folder.rename(folder.with_name('moved'))

    run = await actor.start(wait_for_finish=30)

    assert run.status == 'FAILED'
    assert 'could not start' in run.status_message


@pytest.mark.parametrize(
    ('definition', 'memory_mbytes'),
    [
        ({}, 1024),
        ({'defaultMemoryMbytes': 300}, 256),
        ({'defaultMemoryMbytes': 'get(input, "size") * 64'}, 1024),
        ({'minMemoryMbytes': 4096}, 4096),
        ({'maxMemoryMbytes': 512}, 512),
    ],
)
def test_default_memory(folder_with, definition, memory_mbytes):
    folder = folder_with({'main.py': '', '.actor/actor.json': definition})

    assert ActorFolder.read(folder).default_memory_mbytes == memory_mbytes


async def test_an_actor_is_described_by_id_or_name(platform, client, folder_with):
    definition = {'name': 'shop', 'input': '../form.json', 'defaultMemoryMbytes': 256}
    actor_id = platform.add_actor(folder_with({'main.py': '', '.actor/actor.json': definition, 'form.json': SCHEMA}))

    for reference in (actor_id, 'shop', '~shop', 'ada/shop'):
        actor = await client.actor(reference).get()
        assert (actor.id, actor.default_run_options.memory_mbytes) == (actor_id, 256)
    build = await client.build(actor.tagged_builds['latest'].build_id).get()
    assert build.actor_definition.input == SCHEMA
    assert await client.actor('other').get() is None
    assert await client.task(actor_id).get() is None


async def test_the_schema_fills_defaults_and_refuses_bad_input(platform, client, folder_with):
    actor = client.actor(platform.add_actor(folder_with({'main.py': '', 'INPUT_SCHEMA.json': SCHEMA})))

    for bad in ({}, {'shop': 7}, ['north']):
        for call in (actor.validate_input, actor.start):
            with pytest.raises(ApifyApiError) as caught:
                await call(run_input=bad)
            assert (caught.value.status_code, caught.value.type) == (400, 'invalid-input')
    assert (await actor.runs().list()).total == 0

    assert await actor.validate_input({'shop': 'south', 'depth': None})
    run = await actor.start(run_input={'shop': 'south', 'pages': [{}], 'other': 1})
    stored = await client.key_value_store(run.default_key_value_store_id).get_record('INPUT')
    assert stored['value'] == {'shop': 'south', 'depth': 2, 'pages': [{'method': 'GET'}], 'other': 1}
