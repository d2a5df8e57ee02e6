"""Gives a stopped job of the first release the file by which later releases find its folder.

That release knew a job by its folder's name alone, a digest in which nearly every setting counted.
"""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path

from ..job_folder import JobFolder, Origin
from ..settings import Settings

_NOT_COUNTED = {'max_cost_usd', 'token', 'max_failed_runs', 'stall_secs', 'max_outage_secs'}


def add_origin(
    storage: Path, origin: Origin, settings: Settings, worker_folder: Path | None, list_digests: Callable[[], list[str]]
) -> None:
    """Write `origin` to the folder that the first release would have resumed with these settings, if there is one."""
    folders = [each for each in JobFolder.all_in(storage) if not (each.is_finished or each.has_state_file('origin'))]
    if not folders:
        return
    digests = list_digests()
    counted = Settings.model_fields.keys() - _NOT_COUNTED - ({'input_file'} if digests else set())
    values = settings.model_dump(
        mode='json', include=counted | set(settings.model_extra or ()), exclude_defaults=True, by_alias=True
    )
    files = b''.join(bytes.fromhex(each) for each in digests if ':' not in each)
    names = {  # Its flags gave shared output two retries too.
        hashlib.sha256(json.dumps([each, str(worker_folder)], sort_keys=True).encode() + files).hexdigest()[:12]
        for each in (values, {'maxRetries': 2} | values)
    }
    for folder in folders:
        if folder.digest in names:
            folder.write_state_file('origin', origin)
