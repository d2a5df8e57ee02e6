"""Migrates a checkpoint of format 3, which knew no receipts, to format 4. The journal is the same in both."""

from typing import Any


def migrate(stored: dict[str, Any]) -> dict[str, Any]:
    state = stored['state']
    state['habits']['gives_receipts'] = False
    for range_ in state['ranges'].values():
        if range_['attempt']:
            range_['attempt'] |= {'settled': '', 'rows_read': 0, 'rows_copied': 0, 'stray_receipts': 0}
    return stored | {'format_version': 4}
