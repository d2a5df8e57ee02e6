"""Under the real apify-cli, and called by a parent Actor."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.external


@pytest.fixture
def project(tmp_path):
    for name in ('src', '.actor'):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns('__pycache__'))
    for name in ('INPUT_SCHEMA.json', 'requirements.txt', 'Dockerfile'):
        shutil.copy(ROOT / name, tmp_path)
    return tmp_path


def write(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))


def test_the_schemas_pass_the_real_validator(apify_cli):
    done = subprocess.run([apify_cli, 'validate-schema'], cwd=ROOT, capture_output=True, text=True, check=True)
    assert (done.stdout + done.stderr).count('is valid') == 3  # It does not look into `storages.datasets`.
    definition = json.loads((ROOT / '.actor/actor.json').read_text())
    datasets = [
        json.loads((ROOT / '.actor' / name).read_text()) for name in definition['storages']['datasets'].values()
    ]
    script = """
        const { getActorSchemaValidator, getDatasetSchemaValidator } = require('@apify/json_schemas');
        const [definition, datasets] = JSON.parse(require('fs').readFileSync(0));
        console.log(getActorSchemaValidator()(definition), datasets.every((each) => getDatasetSchemaValidator()(each)));
    """
    told = subprocess.check_output(
        ['node', '-e', script], input=json.dumps([definition, datasets]), cwd=apify_cli.parents[2], text=True
    )
    assert told.split() == ['true', 'true']


@pytest.mark.parametrize('output', [None, 'results'])
def test_apify_run_leaves_rows_and_records_in_storage(output, project, apify_cli, python_worker, site, monkeypatch):
    monkeypatch.setenv('VIRTUAL_ENV', sys.prefix)
    storage, urls = project / 'storage', site.urls(12)
    for number, row in enumerate([{}, *({'url': url} for url in urls)], 1):
        write(storage / f'datasets/urls/{number:09}.json', row)
    write(storage / 'datasets/results/000000001.json', {'url': 'from before'})
    given = {'inputUrlsDatasetId': 'urls', 'workerActorId': str(python_worker), 'workerTaskId': None}
    write(storage / 'key_value_stores/default/INPUT.json', given | {'outputDatasetId': output})

    done = subprocess.run([apify_cli, 'run'], cwd=project, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    rows = [json.loads(path.read_text()) for path in (storage / 'datasets' / (output or 'default')).glob('0*.json')]
    assert sorted(row['url'] for row in rows) == sorted(urls + ['from before'] * bool(output))
    records = storage / 'key_value_stores/default'
    summary = json.loads((records / 'SUMMARY').read_text())
    assert (summary['status'], summary['outputDatasetId']) == ('SUCCEEDED', output or 'default')
    assert [key for key, _ in json.loads((records / 'OUTPUT').read_text())] == [0, 1]
    assert {'REPORT', 'MEMORY-REPORT-1', 'MEMORY-REPORT-2'} <= {path.name for path in records.iterdir()}


async def test_the_example_parent_calls_the_actor(platform, client, parent_actor, python_worker, site):
    parent, coordinator, worker = map(platform.add_actor, (parent_actor, ROOT, python_worker))
    [page] = site.urls(1)
    given = {
        'startUrl': f'{page}?links=8',
        'spawnWorkersActorId': coordinator,
        'workerActorId': worker,
        'workerCount': 2,
    }
    run = await client.actor(parent).call(run_input=given, logger=None)
    assert run.status == 'SUCCEEDED', platform.log_path(run.id).read_text()
    output = (await client.key_value_store(run.default_key_value_store_id).get_record('OUTPUT'))['value']
    assert sorted(output['titles']) == [site.title(f'{page}/{index}') for index in range(8)]
    assert (await client.run(output['jobRunId']).get()).status_message.startswith('Not fully checked: 8 of 8')
