"""An Actor folder, read as Apify would read it to make a build."""

import hashlib
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from ..api import input_schema
from ..errors import JobError
from .commands import find_command
from .files import read_object
from .wire import ID_LENGTH, ApiError, Json

BUILD_NUMBER = '0.1.1'
MEMORY_MBYTES_CHOICES = (128, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768)
DEFAULT_MEMORY_MBYTES = 1024


@dataclass(frozen=True)
class ActorFolder:
    """An Actor with a single build: the folder as it is."""

    path: Path
    command: list[str]
    definition: Json
    """Its `actor.json`."""

    schema: Json | None

    @classmethod
    def read(cls, path: Path) -> Self:
        path = path.expanduser().resolve()
        if not path.is_dir():
            raise JobError(f'{path} is not a folder. Give the folder of an Actor, in which `apify run` works.')
        definition = _first_object(path / '.actor/actor.json', path / 'apify.json') or {}
        return cls(path, find_command(path), definition, _find_schema(path, definition))

    @property
    def id(self) -> str:
        return self._digest('actor')

    @property
    def build_id(self) -> str:
        return self._digest('build')

    @property
    def name(self) -> str:
        return str(self.definition.get('name') or self.path.name)

    @property
    def default_memory_mbytes(self) -> int:
        wanted = self._memory_setting('defaultMemoryMbytes', DEFAULT_MEMORY_MBYTES)
        wanted = max(wanted, self._memory_setting('minMemoryMbytes', wanted))
        wanted = min(wanted, self._memory_setting('maxMemoryMbytes', wanted))
        return min(MEMORY_MBYTES_CHOICES, key=lambda choice: abs(math.log2(choice / wanted)))

    @property
    def variables(self) -> dict[str, str]:
        """The definition's environment, without the `@name` references to secrets that only Apify holds."""
        declared = self.definition.get('environmentVariables') or {}
        return {name: str(value) for name, value in declared.items() if not str(value).startswith('@')}

    def accept_input(self, value: Json) -> Json:
        """The input with the schema's defaults filled in, if the schema allows it."""
        if self.schema is None:
            return value
        filled: Json = _with_defaults(self.schema, value)
        if problems := input_schema.problems(self.schema, filled):
            raise ApiError(400, 'invalid-input', f'Input is not valid: {"; ".join(problems)}')
        return filled

    def _digest(self, purpose: str) -> str:
        return hashlib.sha256(purpose.encode() + bytes(self.path)).hexdigest()[:ID_LENGTH]

    def _memory_setting(self, name: str, fallback: int) -> int:
        """A whole number from the definition. An expression over the input is not evaluated."""
        text = str(self.definition.get(name))
        return (text.isdecimal() and int(text)) or fallback


def _first_object(*paths: Path) -> Json | None:
    return next((read_object(path) for path in paths if path.is_file()), None)


def _find_schema(folder: Path, definition: Json) -> Json | None:
    declared = definition.get('input') or definition.get('inputSchema')
    if isinstance(declared, dict):
        return declared
    if isinstance(declared, str):
        return read_object(folder / '.actor' / declared)
    names = ('INPUT_SCHEMA.json', 'input_schema.json')
    return _first_object(*(place / name for place in (folder / '.actor', folder) for name in names))


def _with_defaults(schema: Json, value: Any) -> Any:
    if isinstance(value, list) and isinstance(schema.get('items'), dict):
        return [_with_defaults(schema['items'], item) for item in value]
    if not isinstance(value, dict):
        return value
    fields = input_schema.fields(schema)
    defaults = {name: field['default'] for name, field in fields.items() if 'default' in field}
    return {name: _with_defaults(fields.get(name, {}), item) for name, item in (defaults | value).items()}
