"""Reads a job's rows item by item, in the order of the list, with found pages after it."""

import itertools
import os
from array import array
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from ..apify_api.bodies import item_to_json, parse_object
from ..rows.index import ItemIndex
from ..rows.names import name_at
from ..scratch import ScratchDatabase, execute_for
from ..store.queries import StoreReader
from .formats.json_rows import parse_row

BATCH_ROWS = 2000


class RowsByItem:
    """Finds each item's rows in a JSON Lines file: by the offsets that the pool stored, or else by the match field."""

    def __init__(self, store: StoreReader | None, path: Path, match_field: str | None, item_field: str = '') -> None:
        self._store, self._item_field = store, item_field
        self._file = path.open('rb')
        self._offsets: ScratchDatabase | None = None
        if not (store and store.has_row_offsets()):
            self._offsets = ScratchDatabase('CREATE TABLE offsets (id INT, at INT, size INT, number INT)')
            execute_for(self._offsets, 'INSERT INTO offsets VALUES {}', self._match(match_field))
            self._offsets.execute('CREATE INDEX by_id ON offsets (id, at, size)')

    def close(self) -> None:
        self._file.close()

    def of(self, id_: int, rows_at: int | None, rows_bytes: int | None) -> bytes:
        """Return an item's rows, as lines."""
        if self._offsets:
            offsets = self._offsets.execute('SELECT at, size FROM offsets WHERE id = ? ORDER BY at', (id_,))
            return b''.join(itertools.starmap(self._read, offsets))
        self._file.seek(rows_at or 0)  # Most often they are in the buffer, right behind those of the item before.
        return self._file.read(rows_bytes or 0)

    def without_item(self, first: int = 0) -> Iterator[bytes]:
        """Yield the lines that name no item, from the job's row of this number on."""
        query = 'SELECT at, size FROM offsets WHERE id IS NULL AND number >= ? ORDER BY at'
        return itertools.starmap(self._read, self._offsets.execute(query, [first]) if self._offsets else ())

    def _read(self, at: int, size: int) -> bytes:
        return os.pread(self._file.fileno(), size, at).rstrip(b'\n') + b'\n'

    def _match(self, field: str | None) -> Iterator[tuple[int | None, int, int, int]]:
        """Yield the item's id, the offset, the size and the number of each row."""
        index, ids, digests = ItemIndex(), array('q'), array('q')
        if self._store and field:
            with closing(self._store.items_with_possible_rows()) as found:
                while batch := found.fetchmany(BATCH_ROWS):
                    items = [parse_object(request) for _, request in batch]
                    index.add([name_at(item, self._store.facts.name_field) for item in items])
                    ids.extend(id_ for id_, _ in batch)
                    digests.extend(map(hash, map(item_to_json, items if self._item_field else ())))
        at, numbers = 0, itertools.count()
        while lines := list(itertools.islice(self._file, BATCH_ROWS)):
            names = [name_at(parse_row(line), field) if ids and field and line.strip() else None for line in lines]
            ids_by_digest: dict[str | None, dict[int, int]] = {}
            for line, name, match in zip(lines, names, index.find(names), strict=True):
                id_ = ids[match.positions[0]] if match else None
                if match and len(match.positions) > 1 and self._item_field:  # The attached item tells which one it is.
                    if name not in ids_by_digest:
                        ids_by_digest[name] = {digests[each]: ids[each] for each in match.positions[::-1]}
                    id_ = ids_by_digest[name].get(hash(item_to_json(parse_row(line).get(self._item_field))), id_)
                if line.strip():
                    yield id_, at, len(line), next(numbers)
                at += len(line)
