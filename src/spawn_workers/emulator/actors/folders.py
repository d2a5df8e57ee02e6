"""Reads an Actor folder, as Apify would read it to make a build."""

import math
from pathlib import Path
from typing import Self

from ...errors import JobError
from ...machine.usage import WORKER_MEMORY_MBYTES
from ..protocol import Json
from .entry_points import find_command
from .json_files import read_object
from .registry import MEMORY_MBYTES_CHOICES, Actor


class ActorFolder(Actor):
    """An Actor that runs straight from its folder, with no build step."""

    @classmethod
    def read(cls, path: Path) -> Self:
        path = path.expanduser().resolve()
        if not path.is_dir():
            raise JobError(f'{path} is not a folder. Give the folder of an Actor, in which `apify run` works.')
        definition = _first_object(path / '.actor/actor.json', path / 'apify.json') or {}
        return cls(
            kind='folder',
            identity=bytes(path),
            name=str(definition.get('name') or path.name),
            command=find_command(path),
            cwd=path,
            schema=_find_schema(path, definition),
            default_memory_mbytes=_default_memory_mbytes(definition),
            variables=_variables(definition),
            is_scrapy=(path / 'scrapy.cfg').is_file(),
        )


def _default_memory_mbytes(definition: Json) -> int:
    def mbytes(name: str, fallback: int) -> int:
        text = str(definition.get(name))  # An expression over the input is not evaluated.
        return int(text) if text.isdecimal() and int(text) > 0 else fallback

    wanted = mbytes('defaultMemoryMbytes', WORKER_MEMORY_MBYTES)
    wanted = max(wanted, mbytes('minMemoryMbytes', wanted))
    wanted = min(wanted, mbytes('maxMemoryMbytes', wanted))
    return min(MEMORY_MBYTES_CHOICES, key=lambda choice: abs(math.log2(choice / wanted)))


def _variables(definition: Json) -> dict[str, str]:
    """Return the definition's environment, without the `@name` references to secrets that only Apify holds."""
    declared = definition.get('environmentVariables') or {}
    return {name: str(value) for name, value in declared.items() if not str(value).startswith('@')}


def _first_object(*paths: Path) -> Json | None:
    return next((read_object(path) for path in paths if path.is_file()), None)


def _find_schema(folder: Path, definition: Json) -> Json | None:
    declared = definition.get('input') or definition.get('inputSchema')
    if isinstance(declared, dict):
        return declared
    if isinstance(declared, str):
        return read_object(folder / '.actor' / declared)
    names = ('INPUT_SCHEMA.json', 'input_schema.json')
    return _first_object(*(parent / name for parent in (folder / '.actor', folder) for name in names))
