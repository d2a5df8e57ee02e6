"""Reads what a job has in flight, without importing the job."""

from ..apify_api.records import Records
from ..ranges.checkpoint import FORMAT_VERSION, Head, Record, read_record, reading_saved_job
from .old_job import OldJob
from .version5 import head_of


async def read_head(records: Records) -> Head | None:
    """Return the head in the record `CHECKPOINT`, whichever release wrote it."""
    if not (record := await read_record(records)):
        return None
    with reading_saved_job():
        if record['format_version'] == FORMAT_VERSION:
            return Record.model_validate(record).head
        return head_of((await OldJob.read(records, record, with_journal=False)).record, {})
