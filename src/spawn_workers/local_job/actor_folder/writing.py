"""Writes an Actor's folder."""

import json
import re
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from ...errors import JobError
from ...made_actor.input_schema import input_schema
from ...made_actor.own_files import own_files
from ...runner.schema import MARK_FIELD, Task
from ..arguments import read_object
from ..runner_worker import RunnerWorker, named_function, names_function

_CODE = 'function'
"""The folder of the user's modules."""
_PYTHON_MINOR_MIN = 11
"""The pool needs Python 3.11, even if the function's own is older."""
_IMAGE_MINOR = re.compile(rb'(?m)^(FROM +(?:apify/actor-)?python[\w-]*:3\.)(\d+)(?:\.\d+)?')
_SCHEMA = '.actor/input_schema.json'
_EDITABLE = ('.actor/actor.json', 'Dockerfile', 'README.md', '.gitignore')
"""A second `make-actor` leaves these as the user has changed them."""
_MAIN = '''"""Runs the function on this run's range of the list. The function's modules are in {code}/."""

import os
import sys
from pathlib import Path

if sys.version_info < (3, {minor}):
    sys.exit('ERROR This Actor needs Python 3.{minor} or later. Change the image in its Dockerfile, or its .venv.')

from .made_actor.main import main

os.chdir(Path(__file__).parents[1] / {code!r})
main({{'function': {reference!r}}})
'''
_DOCKERFILE = """FROM apify/actor-python:{python}

COPY --chown=myuser:myuser requirements.txt ./
RUN pip install --no-cache-dir -r requirements.txt

COPY --chown=myuser:myuser src ./src
COPY --chown=myuser:myuser {code} ./{code}

CMD ["python", "-m", "src"]
"""
_README = """# {name}

A worker for spawn-workers that calls `{reference}` for each item. `spawn-workers make-actor` wrote it.

- `{code}/` has the function's modules. Put the data files that it reads there too.
- `requirements.txt` has the packages that they import. Add any that are used without an import.
- `src/` has the code that calls the function. `make-actor` overwrites it.

Deploy it with `apify push`. Set its secrets as environment variables in the Console.
"""
_IGNORED = '.env\n.venv\n__pycache__\nstorage\n'
_SECRET_IN_CODE = re.compile(
    rb'apify_(?:api|proxy)_\w{16}|\bAKIA[A-Z0-9]{16}|\b(?:sk|ghp|xox[bp])[-_][\w-]{20}|-----BEGIN [A-Z ]*PRIVATE KEY'
    rb"""|(?i:\b\w*(?:api_?key|secret|token|password))["']?\s*[:=]\s*["'][^\s"'{}<>]{8,}["']|://[^\s/:{}"']+:[^\s/@{}"']+@"""
)


class WrittenActor(NamedTuple):
    """What went into an Actor's folder."""

    modules: list[str]
    packages: list[str]


async def write_actor(reference: str, setup: str | None, folder: Path, *, cwd: Path) -> WrittenActor:
    """Write the folder, and check that the function loads from it."""
    if not names_function(reference):
        raise JobError(f'"{reference}" names no function. Give one such as scrape.py:scrape or package.module:name.')
    if setup:
        raise JobError('A made Actor takes no setup.')
    worker = named_function(reference, cwd)
    _check_folder(folder)
    with TemporaryDirectory() as scratch:
        await worker.run_module('imports', cwd, str(report := Path(scratch, 'report.json')))
        needs = read_object(report, 'The report of imports')
    reference = _reference_in_actor(reference, needs['files'])
    _write(folder, reference, needs)
    await _try_copy(worker, reference, folder)
    return WrittenActor(sorted(needs['files']), sorted(needs['packages']))


def _write(folder: Path, reference: str, needs: dict[str, Any]) -> None:
    modules = {f'{_CODE}/{name}': Path(path).read_bytes() for name, path in needs['files'].items()}
    _check_code(modules, needs)
    files = _files(folder.resolve().name, reference, needs) | modules
    files['requirements.txt'] = _requirements(folder / 'requirements.txt', needs['packages'])
    (folder / _CODE).mkdir(parents=True, exist_ok=True)
    for package in {Path(name).parent for name in files if name.startswith('src/')} - {Path('src')}:
        shutil.rmtree(folder / package, ignore_errors=True)  # Another release may have written other files.
    for name, content in files.items():
        if name not in _EDITABLE or not (folder / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
    (folder / 'Dockerfile').write_bytes(_IMAGE_MINOR.sub(_recent_image, (folder / 'Dockerfile').read_bytes()))


def _recent_image(image: re.Match[bytes]) -> bytes:
    return image[0] if int(image[2]) >= _PYTHON_MINOR_MIN else b'%s%d' % (image[1], _PYTHON_MINOR_MIN)


def _check_folder(folder: Path) -> None:
    """Refuse a folder that holds anything but an Actor that this command has written."""
    is_new = not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))
    is_ours = (folder / _SCHEMA).is_file() and MARK_FIELD.encode() in (folder / _SCHEMA).read_bytes()
    if not is_new and not is_ours:
        raise JobError(f'{folder} exists, and was not written by make-actor. Give the name of a new folder.')


def _check_code(modules: dict[str, bytes], needs: dict[str, Any]) -> None:
    for name, code in modules.items():
        if key := _SECRET_IN_CODE.search(code):
            file, line = name.removeprefix(f'{_CODE}/'), code.count(b'\n', 0, key.start()) + 1
            raise JobError(
                f'Line {line} of {file} seems to hold a key or a password, which would be uploaded with the Actor. '
                "Read it from `os.environ`, and set it in the Actor's environment variables in the Console."
            )
    if 'spawn_workers' in needs['imports']:
        raise JobError(
            "The function's code imports spawn_workers, which the Actor will not have. Move that import under "
            "`if __name__ == '__main__':`"
        )


def _reference_in_actor(reference: str, files: dict[str, str]) -> str:
    source, _, name = reference.rpartition(':')
    if not source.endswith('.py'):
        return reference
    copy = next((copy for copy, path in files.items() if Path(path).samefile(Path(source).expanduser())), None)
    if not copy:
        raise JobError(f'{source} is part of an installed package. Name it as package.module:{name}.')
    return f'{copy}:{name}'


def _files(folder_name: str, reference: str, needs: dict[str, Any]) -> dict[str, bytes]:
    name = re.sub('[^a-z0-9]+', '-', folder_name.lower()).strip('-')[:63].rstrip('-')
    name = name if len(name) >= 3 else 'worker'
    definition = {
        'actorSpecification': 1,
        'name': name,
        'version': '0.1',
        'buildTag': 'latest',
        'defaultMemoryMbytes': 1024,
        'dockerfile': '../Dockerfile',
        'input': './input_schema.json',
    }
    texts = {
        '.actor/actor.json': json.dumps(definition, indent=2) + '\n',
        _SCHEMA: json.dumps(input_schema(name), indent=2) + '\n',
        '.gitignore': _IGNORED,
        'Dockerfile': _DOCKERFILE.format(python=needs['python'], code=_CODE),
        'README.md': _README.format(name=name, reference=reference, code=_CODE),
        'src/__init__.py': '',
        'src/__main__.py': _MAIN.format(reference=reference, code=_CODE, minor=_PYTHON_MINOR_MIN),
    }
    own = {f'src/{name}': code for name, code in own_files().items()}
    return {name: text.encode() for name, text in texts.items()} | own


def _requirements(path: Path, packages: dict[str, str]) -> bytes:
    """Return `requirements.txt` with these packages pinned. Its lines for other packages are kept."""
    old = path.read_text().splitlines() if path.exists() else []
    others = [line for line in old if re.split(r'[^\w.-]', line)[0] not in packages]
    return ''.join(
        f'{line}\n' for line in [*others, *(f'{name}=={packages[name]}' for name in sorted(packages))]
    ).encode()


async def _try_copy(worker: RunnerWorker, reference: str, folder: Path) -> None:
    """Load the Actor's copy of the function, to find out whether it lacks a data file."""
    copy = RunnerWorker(Task(function=reference), worker.python, f'The copy of {worker.name}', '')
    try:
        await copy.load(folder / _CODE)
    except JobError as error:
        raise JobError(f'{error}\nThe Actor is written. Put the files that it needs in {folder / _CODE}.') from None
    finally:
        for cache in list((folder / _CODE).rglob('__pycache__')):
            shutil.rmtree(cache)
