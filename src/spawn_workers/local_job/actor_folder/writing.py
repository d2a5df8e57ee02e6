"""Writes an Actor's folder."""

import json
import re
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from ...errors import JobError
from ...made_actor.input_schema import input_schema
from ...made_actor.own_files import own_files
from ...runner.schema import MARK_FIELD, Task
from ..arguments import read_object
from ..workers.runner_worker import RunnerWorker, named_function, names_function, with_setup
from .dockerfile import PYTHON_MINOR_MIN, dockerfile
from .key_scan import check_for_keys
from .packages import Package, Packages, choose_packages

CODE_FOLDER = 'function'
"""The folder of the user's modules."""
SCHEMA_FILE = '.actor/input_schema.json'
DEFINITION_FILE = '.actor/actor.json'
_EDITABLE = (DEFINITION_FILE, 'README.md')
"""A second `make-actor` leaves these as the user has changed them."""
MEMORY_MBYTES, BROWSER_MEMORY_MBYTES = 1024, 2048
_MAIN = '''"""Runs the function on the start URLs, or on a job's range. The function's modules are in {code}/."""

import sys
from pathlib import Path

if sys.version_info < (3, {minor}):
    sys.exit('ERROR This Actor needs Python 3.{minor} or later. Change the image in its Dockerfile, or its .venv.')

from .made_actor.main import main

main({task!r}, Path(__file__).parents[1] / {code!r})
'''
_README = """# {name}

Calls the Python function `{reference}` for each start URL, and writes what it returns to the dataset.

1. Enter the **Start URLs**, and any **Parameters** that the function takes.
2. Start the run. A page that fails is tried again.
3. The rows are in the dataset, each with its URL in `input`. The status message says whether they are complete, and the
   record `FAILED-ITEMS` names each missing page with the reason.

For a long list, start spawn-workers with this Actor as its worker. It spreads the list over many runs.
"""
_CODE_README = """The function's modules, which `spawn-workers make-actor` has copied here.
The function runs in this folder, so put the data files that it reads here too.
"""
_IGNORED = '.env\n.venv\n__pycache__\n/storage\n'


class WrittenActor(NamedTuple):
    """What went into an Actor's folder."""

    modules: list[str]
    packages: list[str]


async def write_actor(reference: str, setup: str | None, folder: Path, *, cwd: Path) -> WrittenActor:
    """Write the folder, and check that the function loads from it."""
    if not names_function(reference):
        raise JobError(f'"{reference}" names no function. Give one such as scrape.py:scrape or package.module:name.')
    worker = with_setup(named_function(reference, cwd), setup, cwd)
    _check_folder(folder)
    with TemporaryDirectory() as scratch:
        report = Path(scratch, 'report.json')
        await worker.run_module('imports', cwd, str(report))
        needs = read_object(report, 'The report of imports')
    if 'spawn_workers' in needs['imports']:
        raise JobError(
            "The function's code imports spawn_workers, which the Actor will not have. Move that import under "
            "`if __name__ == '__main__':` or `if TYPE_CHECKING:`"
        )
    task = Task(function=_reference_in_actor(reference, needs['files'], cwd))
    if setup:
        task['setup'] = _reference_in_actor(setup, needs['files'], cwd)
    installed = [Package(**each) for each in needs['packages']]
    packages = choose_packages(installed, list(needs['files'].values()), _text_of(cwd / 'requirements.txt') or '')
    code = packages.files | _contents(needs['files'])
    check_for_keys(code | {'requirements.txt': packages.merged_into('').encode()})
    _write(folder, _files(folder, task, code, packages, needs['python']))
    await _try_copy(worker, task, folder)
    return WrittenActor(sorted(name for name in code if name.endswith('.py')), sorted(packages.requirements))


def _check_folder(folder: Path) -> None:
    """Refuse a folder that holds anything but an Actor that this command has written."""
    is_new = not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))
    if not is_new and MARK_FIELD not in (_text_of(folder / SCHEMA_FILE) or ''):
        raise JobError(f'{folder} exists, and was not written by make-actor. Give the name of a new folder.')


def _text_of(path: Path) -> str | None:
    return path.read_text('utf-8-sig', errors='replace') if path.is_file() else None


def _contents(paths: dict[str, str]) -> dict[str, bytes]:
    return {name: Path(path).read_bytes() for name, path in paths.items()}


def _reference_in_actor(reference: str, files: dict[str, str], cwd: Path) -> str:
    source, _, name = reference.rpartition(':')
    if not source.endswith('.py'):
        return reference
    copy = next((copy for copy, path in files.items() if Path(path).samefile(cwd / Path(source).expanduser())), None)
    if not copy:
        raise JobError(f'{source} is part of an installed package. Name it as package.module:{name}.')
    return f'{copy}:{name}'


def _files(folder: Path, task: Task, code: dict[str, bytes], packages: Packages, python: str) -> dict[str, bytes]:
    """Return the Actor's files, with what the user has added to those of an earlier `make-actor`."""
    name = re.sub('[^a-z0-9]+', '-', folder.resolve().name.lower()).strip('-')[:63].rstrip('-')
    name = name if len(name) >= 3 else 'worker'
    needs_browsers = 'playwright' in packages.requirements
    definition = {
        'actorSpecification': 1,
        'name': name,
        'version': '0.1',
        'buildTag': 'latest',
        'defaultMemoryMbytes': BROWSER_MEMORY_MBYTES if needs_browsers else MEMORY_MBYTES,
        'dockerfile': '../Dockerfile',
        'input': './input_schema.json',
    }
    texts = {
        DEFINITION_FILE: json.dumps(definition, indent=2) + '\n',
        SCHEMA_FILE: json.dumps(input_schema(name), indent=2) + '\n',
        '.gitignore': re.sub('(?m)^storage$', '/storage', _text_of(folder / '.gitignore') or _IGNORED),
        'Dockerfile': dockerfile(_text_of(folder / 'Dockerfile'), python, needs_browsers=needs_browsers),
        'README.md': _README.format(name=name, reference=task['function']),
        'requirements.txt': packages.merged_into(_text_of(folder / 'requirements.txt') or ''),
        'src/__init__.py': '',
        'src/__main__.py': _MAIN.format(task=task, code=CODE_FOLDER, minor=PYTHON_MINOR_MIN),
        f'{CODE_FOLDER}/README.md': _CODE_README,  # A push omits an empty folder, which the Dockerfile needs.
    }
    files = {name: text.encode() for name, text in texts.items()}
    files |= {f'src/{name}': content for name, content in own_files().items()}
    files |= {f'{CODE_FOLDER}/{name}': content for name, content in code.items()}
    return files | {'.actorignore': _actorignore(_text_of(folder / '.actorignore'), list(files)).encode()}


def _actorignore(old: str | None, names: list[str]) -> str:
    """Force `apify push` to upload these files, even if a `.gitignore` in any parent folder matches them."""
    kept = (old or '# `apify push` uploads these, whatever Git ignores.').splitlines()
    forced = {'src/**/*.py' if name.startswith('src/') else re.sub(r'[\[\]*?\\]', r'\\\g<0>', name) for name in names}
    return '\n'.join([*kept, *(line for name in sorted(forced) if (line := f'!/{name}') not in kept), ''])


def _write(folder: Path, files: dict[str, bytes]) -> None:
    for package in {Path(name).parent for name in files if name.startswith('src/')} - {Path('src')}:
        shutil.rmtree(folder / package, ignore_errors=True)  # Another release may have written other files.
    for name, content in files.items():
        if name not in _EDITABLE or not (folder / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)


async def _try_copy(worker: RunnerWorker, task: Task, folder: Path) -> None:
    """Load the Actor's copy of the function, to find out whether it lacks a data file."""
    copy = RunnerWorker(task, worker.python, f'The copy of {worker.name}', '')
    try:
        await copy.load(folder / CODE_FOLDER)
    except JobError as error:
        raise JobError(
            f'{error}\nThe Actor is written. Put the files that it needs in {folder / CODE_FOLDER}.'
        ) from None
    finally:
        for cache in list((folder / CODE_FOLDER).rglob('__pycache__')):
            shutil.rmtree(cache)
