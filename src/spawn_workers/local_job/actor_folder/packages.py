"""Decides how each installed package gets into the Actor. Only one that came from an index is asked for by name."""

import re
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, Literal, NamedTuple
from urllib.parse import unquote, urlsplit

from ...errors import JobError

_CRYPTOGRAPHY = 'cryptography; platform_system == "Linux"  # Decrypts secretParams on Apify.'
"""The environment marker keeps a job on the user's machine from requiring the package."""
_COMPILED = ('.so', '.pyd', '.dylib')


class Package(NamedTuple):
    """An installed package, as `runner/imports.py` describes it."""

    name: str
    version: str
    origin: Literal['index', 'remote', 'local', 'source']
    direct_url: dict[str, Any]
    requires: list[str]
    files: dict[str, str]
    is_imported: bool


@dataclass
class Packages:
    """What the Actor needs of the user's environment."""

    requirements: dict[str, str] = field(default_factory=dict)
    """The line for pip, by the package's name."""
    files: dict[str, bytes] = field(default_factory=dict)
    """The packages that a build could not fetch, by their paths in the folder of the function."""
    copied: set[str] = field(default_factory=set)

    def merged_into(self, old: str) -> str:
        """Return `requirements.txt`, with its lines for other packages kept."""
        replaced = {*map(_name_in, self.requirements), *self.copied}
        others = [line for line in old.splitlines() if _name_in(line) not in replaced and line != _CRYPTOGRAPHY]
        return '\n'.join([*others, *sorted(self.requirements.values(), key=str.lower), _CRYPTOGRAPHY, ''])


def choose_packages(found: list[Package], module_paths: list[str], listed: str) -> Packages:
    """Take the packages that the function imports, and those in the user's `requirements.txt`, which is `listed`."""
    installed = {_name_in(each.name): each for each in reversed(found) if _name_in(each.name) != 'spawn-workers'}
    named = set(map(_name_in, listed.splitlines()))
    wanted = {name for name, each in installed.items() if name in named or _is_used(each, module_paths)}
    waiting, chosen, seen = sorted(wanted), Packages(), set[str]()
    while waiting:
        if (name := waiting.pop()) in seen:
            continue
        seen.add(name)
        package = installed[name]
        needed = [_name_in(line) for line in package.requires if not re.search(r';.*\bextra\b', line)]
        needed = [each for each in needed if each in installed]
        if package.origin in ('local', 'source'):
            chosen.copied.add(name)
            chosen.files |= _files_of(package)
            # pip will not see what it needs. A project's own list may have much that this function does not use.
            needed = needed if package.origin == 'local' else []
            wanted.update(needed)
        elif from_path := [each for each in needed if installed[each].origin in ('local', 'source')]:
            raise JobError(
                f'{package.name} needs {from_path[0]}, which you have installed from a path, so the build would fetch '
                f'another package of that name. Install {from_path[0]} from an index or an https:// link.'
            )
        waiting += needed
    for package in (installed[name] for name in seen - chosen.copied):
        if package.origin == 'remote' or _name_in(package.name) in wanted:
            chosen.requirements[package.name] = _requirement(package)
    return chosen


def _is_used(package: Package, module_paths: list[str]) -> bool:
    folder = package.origin == 'source' and unquote(urlsplit(package.direct_url.get('url', '')).path)
    return package.is_imported or any(folder and Path(path).is_relative_to(folder) for path in module_paths)


def _name_in(line: str) -> str:
    """Return the package that a line of requirements names, as an index spells it."""
    return re.sub(r'[-_.]+', '-', re.split(r'[^\w.-]', line.strip())[0]).lower()


def _requirement(package: Package) -> str:
    if package.origin == 'index':
        return f'{package.name}=={package.version}'
    direct = package.direct_url
    url = re.sub('(?<=://)[^/]*@', '', direct['url'])
    if vcs := direct.get('vcs_info'):
        url = f'{vcs["vcs"]}+{url}@{vcs["commit_id"]}'
    return f'{package.name} @ {url}' + (f'#subdirectory={direct["subdirectory"]}' if 'subdirectory' in direct else '')


def _files_of(package: Package) -> dict[str, bytes]:
    """Return a package's modules and data, and enough metadata for it to look up its own version."""
    metadata = f'Metadata-Version: 2.1\nName: {package.name}\nVersion: {package.version}\n'
    files = {f'{_name_in(package.name).replace("-", "_")}.dist-info/METADATA': metadata.encode()}
    for name, path in package.files.items():
        if name.endswith(_COMPILED):
            raise JobError(
                f'{package.name} was installed from a path and has compiled code, so it cannot be copied into the '
                'Actor. Install it from an index or an https:// link.'
            )
        top = PurePosixPath(name).parts[0]
        if top not in ('..', '/') and not top.endswith('.dist-info') and not name.endswith(('.pyc', '.pth')):
            files[name] = Path(path).read_bytes()
    return files
