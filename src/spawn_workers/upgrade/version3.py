"""Migrates a checkpoint of format 3, which knew no receipts or hosts, to format 4. The journal is the same."""

from typing import Any


def migrate(stored: dict[str, Any]) -> dict[str, Any]:
    state = stored['state']
    state['habits']['gives_receipts'] = False
    for range_ in state['ranges'].values():
        range_['refused_since'] = None
        if range_['attempt']:
            range_['attempt'] |= {'turns': [], 'settled': '', 'rows_read': 0, 'rows_copied': 0, 'stray_receipts': 0}
    return stored | {'format_version': 4}
