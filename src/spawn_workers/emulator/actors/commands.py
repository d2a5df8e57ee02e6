"""Wraps a shell command as a worker Actor."""

import os
from pathlib import Path

from ...machine.programs import check_command
from ...runner.shell import script, shell
from .registry import Actor

_SCHEMA = {
    'type': 'object',
    'required': ['inputDatasetId', 'outputDatasetId'],
    'properties': {
        'inputDatasetId': {'type': 'string'},
        'outputDatasetId': {'type': 'string'},
        'offset': {'type': 'integer', 'minimum': 0},
        'limit': {'type': 'integer', 'minimum': 0},
    },
}


def command_actor(command: str, cwd: Path) -> Actor:
    """Return the Actor that runs `command` in `cwd`. Raises `JobError` if the command cannot start."""
    cwd = cwd.expanduser().resolve()
    check_command(command, cwd)
    return Actor(
        kind='command',
        identity=b'\0'.join([bytes(cwd), os.fsencode(command)]),
        name='command',  # Not the command's text, which may hold a secret: names appear in reports.
        command=[*shell(), '-c', script(command), 'sh'],
        cwd=cwd,
        schema=_SCHEMA,
    )
