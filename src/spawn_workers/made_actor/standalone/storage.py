"""The run's default dataset and key-value store: on a platform, or in the folder that `apify run` uses."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from ..api import Api
from ..output import LOCAL_PUSH_SECS

PUSH_SECS = 5
"""Each push also writes a record, which Apify charges for."""
LAG_SECS = 30


class Storage(Protocol):
    """What a standalone run needs of its storage."""

    push_secs: float
    lag_secs: float
    """How long stored rows may stay unreadable."""

    def record(self, key: str) -> bytes | None: ...

    def set_record(self, key: str, body: bytes) -> None: ...

    def rows(self, offset: int) -> Iterator[bytes]: ...

    def append(self, rows: list[bytes]) -> None:
        """Store rows in order. Raises `UnansweredError` if only some may have been stored."""

    def set_status(self, message: str, *, is_last: bool) -> None: ...


class ApiStorage:
    """Implements `Storage` through the API."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self.push_secs: float = LOCAL_PUSH_SECS if api.is_local else PUSH_SECS
        self.lag_secs: float = 0 if api.is_local else LAG_SECS

    def record(self, key: str) -> bytes | None:
        return self._api.record(key)

    def set_record(self, key: str, body: bytes) -> None:
        self._api.set_record(key, body)

    def rows(self, offset: int) -> Iterator[bytes]:
        return self._api.rows(os.environ['ACTOR_DEFAULT_DATASET_ID'], offset)

    def append(self, rows: list[bytes]) -> None:
        self._api.push_once(os.environ['ACTOR_DEFAULT_DATASET_ID'], rows)

    def set_status(self, message: str, *, is_last: bool) -> None:
        self._api.set_status(message, is_last=is_last)


class LocalStorage:
    """Implements `Storage` with a file for each row and record. Like the SDK, it first purges an earlier run's."""

    push_secs, lag_secs = LOCAL_PUSH_SECS, 0.0

    def __init__(self) -> None:
        root = Path(os.environ.get('APIFY_LOCAL_STORAGE_DIR') or os.environ.get('CRAWLEE_STORAGE_DIR') or 'storage')
        self._dataset, self._store = root / 'datasets/default', root / 'key_value_stores/default'
        if os.environ.get('CRAWLEE_PURGE_ON_START', '1').lower() not in ('0', 'false'):
            shutil.rmtree(self._dataset, ignore_errors=True)
            for pattern in ('PROGRESS-*.json', 'FAILED-ITEMS*.json', 'SUMMARY.json'):
                for path in self._store.glob(pattern):
                    path.unlink()
        for folder in (self._dataset, self._store):
            folder.mkdir(parents=True, exist_ok=True)
        self._last_number = max((int(path.stem) for path in self._row_files()), default=0)

    def record(self, key: str) -> bytes | None:
        return next(
            (path.read_bytes() for path in (self._store / f'{key}.json', self._store / key) if path.exists()), None
        )

    def set_record(self, key: str, body: bytes) -> None:
        _write(self._store / f'{key}.json', body)

    def rows(self, offset: int) -> Iterator[bytes]:
        return map(Path.read_bytes, self._row_files()[offset:])

    def append(self, rows: list[bytes]) -> None:
        for row in rows:
            self._last_number += 1
            _write(self._dataset / f'{self._last_number:09}.json', row)

    def set_status(self, message: str, *, is_last: bool) -> None:
        """Do nothing: the log is all that there is."""

    def _row_files(self) -> list[Path]:
        return sorted(path for path in self._dataset.glob('*.json') if path.stem.isdigit())


def _write(path: Path, content: bytes) -> None:
    """Write a file whole or not at all."""
    (temporary_path := path.with_name('.part')).write_bytes(content)
    temporary_path.replace(path)
