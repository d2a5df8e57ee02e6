"""Migrates a checkpoint of format 4 to format 5, which renames some fields and adds others that have defaults."""

from typing import Any


def migrate(stored: dict[str, Any]) -> dict[str, Any]:
    state = stored['state']
    state['traits'], state['spending'] = state.pop('habits'), state.pop('money')
    state['spending']['pending_costs'] = state['spending'].pop('bills')
    for range_ in state['ranges'].values():
        range_['restarts_for_speed'], range_['runs_without_progress'] = range_.pop('recuts'), range_.pop('misses')
    for delivery in state['deliveries'].values():
        if delivery['stage'] == 'keeping':
            delivery['stage'] = 'partial'
    return stored | {'format_version': 5}
