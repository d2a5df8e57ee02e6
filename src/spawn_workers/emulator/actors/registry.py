"""Describes the Actors that the emulator can start, and finds them by id or name."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from ...apify_api import input_schema
from ...machine.usage import WORKER_MEMORY_MBYTES
from ..protocol import ID_LENGTH, ApiError, Json, not_found

BUILD_NUMBER = '0.1.1'
MEMORY_MBYTES_CHOICES = (128, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768)


@dataclass(frozen=True, kw_only=True)
class Actor:
    """A program that the emulator can start, with a single build."""

    kind: Literal['folder', 'program', 'command']
    """How the Actor gets its input and stores its rows.

    A `folder` is an Actor folder, and a `program` is a local replacement for an Actor on Apify. Both use the API. A
    `command` knows nothing of Apify: it reads items from standard input and prints rows.
    """

    identity: bytes
    """The bytes that the id is hashed from, so that the id is the same when the state is reopened."""

    name: str
    command: list[str]
    cwd: Path
    schema: Json | None = None
    default_memory_mbytes: int = WORKER_MEMORY_MBYTES
    variables: dict[str, str] = field(default_factory=dict)
    is_scrapy: bool = False

    @property
    def id(self) -> str:
        return self._digest(b'actor')

    @property
    def build_id(self) -> str:
        return self._digest(b'build')

    def accept_input(self, value: Json) -> Json:
        """Return the input with the schema's defaults filled in, if the schema allows it."""
        if self.schema is None:
            return value
        filled: Json = _with_defaults(self.schema, value)
        if problems := input_schema.problems(self.schema, filled):
            raise ApiError(400, 'invalid-input', f'Input is not valid: {"; ".join(problems)}')
        return filled

    def _digest(self, purpose: bytes) -> str:
        return hashlib.sha256(purpose + self.identity).hexdigest()[:ID_LENGTH]


class ActorRegistry:
    """Holds the Actors that were added to the emulator."""

    def __init__(self) -> None:
        self.by_id: dict[str, Actor] = {}

    def add(self, actor: Actor) -> str:
        self.by_id[actor.id] = actor
        return actor.id

    def find(self, reference: str) -> Actor:
        """Return the Actor with this id, or the last one added with this name. The user in `user~name` is ignored."""
        name = reference.rpartition('~')[2]
        by_name = (actor for actor in reversed(self.by_id.values()) if actor.name == name)
        if actor := self.by_id.get(reference) or next(by_name, None):
            return actor
        raise not_found('Actor')


def _with_defaults(schema: Json, value: Any) -> Any:
    if isinstance(value, list) and isinstance(schema.get('items'), dict):
        return [_with_defaults(schema['items'], item) for item in value]
    if not isinstance(value, dict) or not (fields := input_schema.fields(schema)):
        return value
    defaults = {name: field['default'] for name, field in fields.items() if 'default' in field}
    return {name: _with_defaults(fields.get(name, {}), item) for name, item in (defaults | value).items()}
