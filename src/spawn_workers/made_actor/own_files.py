"""Finds the files of this package that a made Actor needs. This module is not one of them."""

import ast
from pathlib import Path

_ROOT = Path(__file__).parents[1]
_ENTRY_POINTS = ('made_actor/main.py', 'runner/__main__.py', 'runner/child.py')


def own_files() -> dict[str, bytes]:
    """Return the entry points and all that they import, by their paths in the package."""
    files, waiting = dict[Path, bytes](), [_ROOT / name for name in _ENTRY_POINTS]
    while waiting:
        if (path := waiting.pop()) in files or not path.is_file() or path == _ROOT / '__init__.py':
            continue
        files[path] = path.read_bytes()
        waiting.append(path.with_name('__init__.py'))
        for node in ast.walk(ast.parse(files[path])):
            if isinstance(node, ast.ImportFrom) and node.level:
                modules = [node.module] if node.module else [alias.name for alias in node.names]
                waiting += [path.parents[node.level - 1] / f'{each.replace(".", "/")}.py' for each in modules]
    return {path.relative_to(_ROOT).as_posix(): code for path, code in files.items()}
