"""The image's packages, and the memory that Apify gives it."""

import json
import shutil
import subprocess
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
IMAGE = {'python_version': '3.13', 'python_full_version': '3.13.0', 'sys_platform': 'linux', 'platform_system': 'Linux'}


def test_the_image_pins_what_the_package_needs():
    lines = [line for line in (ROOT / 'requirements.txt').read_text().splitlines() if not line.lstrip().startswith('#')]
    pins = dict(line.split('==') for line in lines)
    needed = list(map(Requirement, tomllib.loads((ROOT / 'pyproject.toml').read_text())['project']['dependencies']))
    for each in needed:
        name = canonicalize_name(each.name)
        assert name in pins and pins[name] in each.specifier, f'Renew requirements.txt: it lacks {each}.'
        # What a package needs in turn is known only for the version that is installed here.
        if metadata.version(name) == pins[name]:
            for further in map(Requirement, metadata.requires(name) or ()):
                extras = ('', *each.extras)
                applies = not further.marker or any(further.marker.evaluate(IMAGE | {'extra': one}) for one in extras)
                if applies and further not in needed:
                    needed.append(further)


def test_a_push_uploads_the_store_page_and_what_the_image_needs(push, tmp_path):
    ignored = shutil.ignore_patterns('.venv', '.git', 'node_modules', '.*_cache', '.hypothesis', 'storage')
    files = push(shutil.copytree(ROOT, tmp_path / 'clone', ignore=ignored))
    source = {path for path in ROOT.glob('src/spawn_workers/**/*') if path.is_file() and path.suffix != '.pyc'}
    others = 'Dockerfile', '.dockerignore', 'requirements.txt', 'INPUT_SCHEMA.json', 'LICENSE'
    assert {ROOT / name for name in files} == {*source, *ROOT.glob('.actor/*'), *map(ROOT.joinpath, others)}
    assert sum(len(content.encode()) for content in files.values()) < 3 * 2**20


def test_the_default_memory_follows_the_input(apify_cli):
    cases = [
        ({}, 512),
        ({'workerCount': None, 'inputUrls': None}, 512),
        ({'workerCount': 90, 'inputUrls': [0] * 1000}, 512),
        ({'inputUrls': [0] * 40_000}, 1024),
        ({'workerCount': 180}, 1024),
        ({'workerCount': 250}, 2048),
        ({'workerCount': 10_000}, 4096),
    ]
    script = """
        const { calculateRunDynamicMemory: calculate } = require('@apify/actor-memory-expression');
        const [expression, inputs] = JSON.parse(require('fs').readFileSync(0));
        Promise.all(inputs.map((input) => calculate(expression, { input, runOptions: {} })))
            .then((sizes) => console.log(JSON.stringify(sizes)));
    """
    expression = json.loads((ROOT / '.actor/actor.json').read_text())['defaultMemoryMbytes']
    given = json.dumps([expression, [case for case, _ in cases]])
    sizes = subprocess.check_output(['node', '-e', script], input=given, cwd=apify_cli.parents[2], text=True)
    assert json.loads(sizes) == [size for _, size in cases]


@pytest.mark.parametrize(
    'folder',
    [
        ROOT,
        *sorted(each.parent for each in ROOT.glob('examples/*/Dockerfile')),
    ],
)
def test_a_push_tags_the_build_that_a_run_looks_for(folder):
    assert json.loads((folder / '.actor/actor.json').read_text())['buildTag'] == 'latest'
