"""The short run that aborts the workers of a job whose own run was killed."""

import asyncio
from typing import Any

from apify import Actor
from apify._crypto import decrypt_input_secrets, load_private_key

from ..apify_api.bodies import parse_object
from ..apify_api.client import Api, path_segment
from ..apify_api.records import StoreRecords
from ..apify_api.runs import Run, section
from ..errors import JobError
from ..ranges.runs.orphans import abort_orphans
from ..settings import Settings
from ..upgrade.head import read_head
from ..wording.setting_names import setting
from ..wording.words import count_of
from .own_run import open_api
from .webhook import CLEAN_UP_FIELD

_POLL_SECS = 1


async def clean_up(own_api: Api, given: Any) -> str:
    """Abort the workers of the job that the input names, and return a sentence on what was done."""
    target = section(given, CLEAN_UP_FIELD)
    run_id = target.get('runId')
    job = await own_api.run(path_segment(run_id)) if run_id and isinstance(run_id, str) else None
    if not job or not job.store_id:
        raise JobError(f'{CLEAN_UP_FIELD}.runId names no run of this account: give the id of the run of a job.')
    running_message = f'The job {job.id} is running, so its workers are left to it.'
    if _is_alive(job):
        return running_message

    records = StoreRecords(own_api, job.store_id)
    stored = await records.get(str(target.get('inputKey') or 'INPUT'))
    settings = Settings.parse(_decrypted(parse_object(stored or b'')))
    if settings.fire_and_forget:
        return f'The job {job.id} has {setting("fireAndForget")}, so its workers are left running.'

    async def abort() -> int:
        head = await read_head(records)
        return await abort_orphans(open_api(settings.other_token), head) if head else 0

    aborting = asyncio.create_task(abort())
    # Finding a run whose start was not recorded takes a while, in which the job can be resurrected.
    while not aborting.done():
        await asyncio.wait([aborting], timeout=_POLL_SECS)
        is_resurrected = not aborting.done() and _is_alive(await own_api.try_get_run(job.id))
        if is_resurrected and aborting.cancel():
            return running_message
    return f'Sent an abort to {count_of(aborting.result(), "worker")} of the job {job.id}.'


def _decrypted(given: Any) -> Any:
    """Decrypt another run's input, as `Actor.get_input` does its own. A user's runs of one Actor share the key."""
    config = Actor.configuration
    key, passphrase = config.input_secrets_private_key_file, config.input_secrets_private_key_passphrase
    return decrypt_input_secrets(load_private_key(key, passphrase), given) if key and passphrase else given


def _is_alive(run: Run | None) -> bool:
    return run is not None and run.status in ('READY', 'RUNNING')
