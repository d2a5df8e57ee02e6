"""A temporary database on disk, for lookups that would not fit in memory."""

import itertools
import sqlite3
from collections.abc import Iterable, Sequence

BYTES_MAX = 4_000_000_000
_PAGE_BYTES = 4096
_ROWS_IN_A_STATEMENT = 100


class ScratchDatabase(sqlite3.Connection):
    """An SQLite database whose file is deleted when it is closed or collected. One thread at a time may use it."""

    def __init__(self, schema: str, *, cache_kib: int = 2000, bytes_max: int = BYTES_MAX) -> None:
        super().__init__('', check_same_thread=False)
        self.executescript(f"""
            PRAGMA page_size = {_PAGE_BYTES};
            PRAGMA max_page_count = {bytes_max // _PAGE_BYTES};
            PRAGMA cache_size = -{cache_kib};
            PRAGMA journal_mode = OFF;
            {schema}
        """)

    def __del__(self) -> None:
        self.close()


def execute_for(db: sqlite3.Connection, query: str, rows: Iterable[Sequence[object]]) -> int:
    """Run a statement with rows in the place of its `VALUES {}`, and return how many it has changed.

    That takes a third less time than `executemany`. Python binds bytes, None and bools slowly, so avoid those.
    """
    rows, changed = iter(rows), 0
    while part := list(itertools.islice(rows, _ROWS_IN_A_STATEMENT)):
        placeholders = ','.join([f'({",".join("?" * len(part[0]))})'] * len(part))
        changed += db.execute(query.format(placeholders), list(itertools.chain.from_iterable(part))).rowcount
    return changed
