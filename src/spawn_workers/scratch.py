"""A temporary database on disk, for lookups that would not fit in memory."""

import sqlite3

BYTES_MAX = 4_000_000_000
_PAGE_BYTES = 4096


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
