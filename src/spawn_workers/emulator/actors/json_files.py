"""Reads the JSON files of an Actor folder."""

import json
from pathlib import Path

from ...errors import JobError
from ..protocol import Json


def read_object(path: Path) -> Json:
    try:
        value = json.loads(path.read_bytes())
    except OSError as error:
        raise JobError(f'Cannot read {path}: {error.strerror}.') from None
    except ValueError as error:
        raise JobError(f'{path} is not valid JSON: {error}.') from None
    if not isinstance(value, dict):
        raise JobError(f'{path} must hold a JSON object.')
    return value
