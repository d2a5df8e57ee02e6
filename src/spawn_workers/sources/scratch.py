"""Opens a temporary database, for lookups that would not fit in memory."""

import sqlite3

from .limits import SCRATCH_BYTES_MAX

_PAGE_BYTES = 4096
_CACHE_KIB = 16_384


def open_scratch(schema: str) -> sqlite3.Connection:
    """Open a database that any one thread at a time may use, and that vanishes when it is closed."""
    database = sqlite3.connect('', check_same_thread=False)
    database.executescript(f"""
        PRAGMA page_size = {_PAGE_BYTES};
        PRAGMA max_page_count = {SCRATCH_BYTES_MAX // _PAGE_BYTES};
        PRAGMA cache_size = -{_CACHE_KIB};
        PRAGMA journal_mode = OFF;
        {schema}
    """)
    return database
