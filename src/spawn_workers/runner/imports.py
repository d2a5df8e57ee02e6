"""Finds what a function needs: the user's own modules, and the installed packages that those import.

`make-actor` runs this module in the user's Python, and does not copy it into the Actor.
"""

from __future__ import annotations

import ast
import json
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib import metadata, util
from pathlib import Path
from typing import Any

from .loading import is_library, load
from .schema import Task


def main(task: Task, report: str) -> None:
    """Write a JSON report of the user's own files, by their import paths, and of the installed packages."""
    before = set(sys.modules)
    load(task)
    loaded = sorted(sys.modules.keys() - before)
    sources = [each.rpartition(':')[0] for each in (task['function'], task.get('setup', ''))]
    packages = [_describe(each) for each in metadata.distributions() if 'Name' in each.metadata]
    local_files = {path for each in packages if each['origin'] == 'local' for path in each['files'].values()}
    files, imported = _users_modules(loaded, local_files)
    imported.update(each for each in sources if each and not each.endswith('.py'))
    imported.update({'playwright'}.intersection(loaded))  # A library that drives it may not require it.
    for each in packages:
        modules = {name.partition('.')[0].removesuffix('/__init__').replace('/', '.') for name in each['files']}
        each['is_imported'] = not imported.isdisjoint(modules)
        each['files'] = each['files'] if each['origin'] == 'local' else {}
    version = f'{sys.version_info.major}.{sys.version_info.minor}'
    found = {'files': files, 'packages': packages, 'python': version, 'imports': sorted(imported)}
    Path(report).write_text(json.dumps(found))
    os._exit(0)  # The module may have started threads.


def _users_modules(waiting: list[str], local_files: set[str]) -> tuple[dict[str, str], set[str]]:
    """Return the user's files among these modules and those that they may import, and all that they import."""
    waiting, seen, files, imported = waiting[:], set(), {}, set()
    while waiting:
        if (name := waiting.pop()) in seen or name.partition('.')[0] == 'spawn_workers':
            continue
        seen.add(name)
        origin = _origin(name, local_files) or ''
        if origin.endswith('.py') and (origin in local_files or not is_library(origin)):
            is_package = Path(origin).name == '__init__.py'
            files[name.replace('.', '/') + ('/__init__.py' if is_package else '.py')] = origin
            package = name if is_package else name.rpartition('.')[0]
            names = list(_imports(ast.parse(Path(origin).read_bytes()), package))
            imported.update(names)
            waiting += names
    return files, imported


def _origin(name: str, local_files: set[str]) -> str | None:
    if name in sys.modules:
        return getattr(sys.modules[name], '__file__', None)
    top = name.partition('.')[0]
    top_origin = _origin(top, local_files) or '' if top != name else ''
    if is_library(top_origin) and top_origin not in local_files:  # Looking into a package imports it.
        return None
    with suppress(Exception):
        spec = util.find_spec(name)
        return spec.origin if spec else None
    return None


def _imports(node: ast.AST, package: str) -> Iterator[str]:
    """Yield the modules that some code may import, and their packages. Code that never runs does not count."""
    names = []
    if isinstance(node, ast.Import):
        names = [alias.name for alias in node.names]
    elif isinstance(node, ast.ImportFrom):
        with suppress(ImportError):
            module = util.resolve_name('.' * node.level + (node.module or ''), package)
            names = [f'{module}.{alias.name}' for alias in node.names]
    for parts in (name.split('.') for name in names):
        yield from ('.'.join(parts[: count + 1]) for count in range(len(parts)))
    never_true = ("__name__ == '__main__'", 'TYPE_CHECKING', 'typing.TYPE_CHECKING')
    is_skipped = isinstance(node, ast.If) and ast.unparse(node.test) in never_true
    for child in node.orelse if isinstance(node, ast.If) and is_skipped else ast.iter_child_nodes(node):
        yield from _imports(child, package)


def _describe(package: metadata.Distribution) -> dict[str, Any]:
    """Return an installed package's facts. Its `origin` is an index, a `remote` link, a `local` path or `source`.

    The modules of the last kind, such as an editable package, lie among the user's own.
    """
    direct = json.loads(package.read_text('direct_url.json') or '{}')
    installer, folder = (package.read_text('INSTALLER') or '').strip(), str(package.locate_file(''))
    if direct.get('dir_info', {}).get('editable') or not (installer or is_library(folder + os.sep)):
        origin = 'source'
    elif not direct or installer == 'conda':  # Conda's packages name the folder in which they were built.
        origin = 'index'
    else:
        origin = 'remote' if direct['url'].startswith('https://') else 'local'
    return {
        'name': package.metadata['Name'],
        'version': package.version,
        'origin': origin,
        'direct_url': direct,
        'requires': package.requires or [],
        'files': {str(file): os.path.join(folder, file) for file in package.files or ()},  # noqa: PTH118 - quicker
    }
