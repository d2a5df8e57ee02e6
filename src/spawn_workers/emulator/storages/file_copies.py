"""Copies what workers store into plain files, where the user can find it."""

import hashlib
import mimetypes
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..protocol import Warn
from .database import Storage
from .disk import is_disk_full

_INTERNAL_KEY_PREFIXES = ('SDK_', 'CRAWLEE_', '__', 'MEMORY-PROBE')
"""The SDKs and the memory probe keep their own state under such keys, which are not copied."""
_STEM_CHARS_MAX = 200


class FileCopies:
    """Mirrors storages as files. The database stays the original, and a copy is never read back."""

    def __init__(self, files_dir: Path, shared_dir: Path, warn: Warn) -> None:
        self._files_dir = files_dir
        self._shared_dir = shared_dir
        self._warn = warn
        self._shared_paths: set[Path] = set()

    def paths(self) -> list[Path]:
        """Return the job's own folder of files, and the copies of the shared storages that were written to."""
        return [path for path in (self._files_dir, *sorted(self._shared_paths)) if path.exists()]

    def write_record(self, store: Storage, key: str, content_type: str, value: bytes) -> None:
        if not key.startswith(_INTERNAL_KEY_PREFIXES):
            with self._changing(store) as folder:
                folder.mkdir(parents=True, exist_ok=True)
                temporary_file = folder / '~draft'  # No key has a tilde.
                try:
                    temporary_file.write_bytes(value)
                    temporary_file.replace(folder / _file_name(key, content_type))
                finally:
                    temporary_file.unlink(missing_ok=True)

    def delete_record(self, store: Storage, key: str, content_type: str) -> None:
        with self._changing(store) as folder:
            (folder / _file_name(key, content_type)).unlink(missing_ok=True)

    def append_rows(self, dataset: Storage, rows: Iterable[str]) -> None:
        with self._changing(dataset) as path:
            path.parent.mkdir(parents=True, exist_ok=True)
            size = path.stat().st_size if path.exists() else 0
            try:
                with path.open('ab') as file:
                    file.writelines(f'{row}\n'.encode() for row in rows)
            except OSError:
                os.truncate(path, size)  # Leave no half of a row.
                raise

    def delete(self, storage: Storage) -> None:
        with self._changing(storage) as path:
            if path.is_dir():
                shutil.rmtree(path)
            path.unlink(missing_ok=True)

    @contextmanager
    def _changing(self, storage: Storage) -> Iterator[Path]:
        """Yield the path of a storage's copy. Only a full disk makes a failed copy an error."""
        if storage.is_shared:
            name = (storage.name or storage.id) + ('.jsonl' if storage.kind == 'datasets' else '')
            path = self._shared_dir / storage.kind.replace('-', '_') / name
            self._shared_paths.add(path)
        else:
            run_id = storage.run_id if storage.kind == 'key-value-stores' else None
            path = self._files_dir / (run_id or storage.id)
        try:
            yield path
        except OSError as error:
            if is_disk_full(error):
                raise
            self._warn(f'What the workers store could not be copied to {path.parent}: {error.strerror}.')


def _file_name(key: str, content_type: str) -> str:
    """Return the key, with the extension of its content type unless it has one of a known type."""
    if len(key) > _STEM_CHARS_MAX or not key.strip('.'):
        key = f'{key[:_STEM_CHARS_MAX]}~{hashlib.sha256(key.encode()).hexdigest()[:8]}'
    extension = mimetypes.guess_extension(content_type.partition(';')[0].strip())
    return key + extension if extension and not mimetypes.guess_type(key)[0] else key
