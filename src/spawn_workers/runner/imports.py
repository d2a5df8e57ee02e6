"""Finds what a function needs: the user's own modules, and the installed packages that those import.

`make-actor` runs it in the user's Python. It is not copied into the Actor.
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

from .loading import is_library, load
from .schema import Task


def main(task: Task, report: str) -> None:
    """Write a JSON report of the user's own files, by their import paths, and of the packages with their versions."""
    before = set(sys.modules)
    load(task)
    source = task['function'].rpartition(':')[0]
    waiting, seen = sorted(sys.modules.keys() - before), set()
    files, imported = {}, set()
    while waiting:
        if (name := waiting.pop()) in seen:
            continue
        seen.add(name)
        origin = _origin(name)
        if origin and _is_users_module(name, origin):
            is_package = Path(origin).name == '__init__.py'
            files[name.replace('.', '/') + ('/__init__.py' if is_package else '.py')] = origin
            package = name if is_package else name.rpartition('.')[0]
            names = list(_imports(ast.parse(Path(origin).read_bytes()), package))
            imported.update(names)
            waiting += names
    if not files:  # The function is in an installed package.
        imported.add(source)
    version = f'{sys.version_info.major}.{sys.version_info.minor}'
    found = {'files': files, 'packages': _packages(imported), 'python': version, 'imports': sorted(imported)}
    Path(report).write_text(json.dumps(found))
    os._exit(0)  # The module may have started threads.


def _is_users_module(name: str, origin: str) -> bool:
    return origin.endswith('.py') and not is_library(origin) and name.partition('.')[0] != 'spawn_workers'


def _origin(name: str) -> str | None:
    if name in sys.modules:
        return getattr(sys.modules[name], '__file__', None)
    top = name.partition('.')[0]
    if top != name and is_library(_origin(top) or ''):  # Looking into a package imports it.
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


def _packages(imported: set[str]) -> dict[str, str]:
    """Return the versions of the installed packages that hold these modules, or that `requirements.txt` names."""
    paths = {name.replace('.', '/') for name in imported}
    listed = Path('requirements.txt').read_text(errors='replace').lower() if Path('requirements.txt').is_file() else ''
    words = ''.join(each if each.isalnum() or each in '-_.\n' else ' ' for each in listed.replace('_', '-'))
    named = {line.split()[0] for line in words.splitlines() if line[:1].isalnum()}
    packages: dict[str, str] = {}
    for each in metadata.distributions():
        modules = (str(file).partition('.')[0].removesuffix('/__init__') for file in each.files or ())
        if each.metadata['Name'].lower().replace('_', '-') in named or not paths.isdisjoint(modules):
            packages.setdefault(each.metadata['Name'], each.version)
    return packages
