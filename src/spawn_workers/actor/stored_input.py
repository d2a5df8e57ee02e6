"""A run's input, as Apify stores it."""

import json
from typing import Any

from ..api.records import StoreRecords
from ..api.runs import section

_ENCRYPTED = ('ENCRYPTED_VALUE:', 'ENCRYPTED_JSON:')


async def read_input(records: StoreRecords, key: str) -> Any:
    """Return the input of a run of this Actor, with its secret fields decrypted. What is not JSON comes as bytes."""
    body = await records.get(key)
    try:
        given = json.loads(body) if body else None
    except (ValueError, RecursionError):
        return body
    if any(isinstance(value, str) and value.startswith(_ENCRYPTED) for value in section(given).values()):
        return await _read_with_sdk(records.store_id, key)
    return given


async def _read_with_sdk(store_id: str, key: str) -> Any:
    """Decrypt as the SDK does. Apify gives all of a user's runs of one Actor the same private key."""
    from apify import Actor, Configuration  # noqa: PLC0415 - Slow to import.

    changes = {'default_key_value_store_id': store_id, 'input_key': key, 'actor_events_ws_url': None}
    configuration = Configuration().model_copy(update=changes)
    async with Actor(configuration=configuration, configure_logging=False, exit_process=False) as actor:
        return await actor.get_input()
