"""`python stop_at.py MOMENT ROWS ARGUMENTS...` runs the release's command line, and stops it at an exact moment.

The moment comes in the first push that finds ROWS rows in the output, and a run that has items left:

- `between`: SIGKILL before the push is recorded, straight after a checkpoint.
- `recorded`: SIGKILL when the checkpoint names the push and its links are stored, but its rows are not.
- `landed`: SIGKILL when its rows are stored too, but the checkpoint does not say so.
- `ctrl-c`: SIGINT.
- `mid-item`: as `between`, but in the first push that goes on with an item's rows.
"""

import json
import os
import signal
import sys

from spawn_workers.api import datasets
from spawn_workers.coordinator.delivery.output_writer import OutputWriter

from spawn_workers import cli

moment, least_rows = sys.argv.pop(1), int(sys.argv.pop(1))
real_push, real_append = OutputWriter.push, datasets.append


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def is_due(writer, batches):
    if moment == 'mid-item':
        return any(json.loads(batch.rows[0])['part'] for batch in batches.values() if batch.rows)
    rows = sum(len(batch.rows) for batch in batches.values())
    return writer._output.rows >= least_rows and rows > 1 and writer._core.state.running()


async def push(writer, batches):
    async def append_and_die(api, dataset_id, *args, **options):
        is_output = dataset_id == writer._output.dataset_id
        if is_output and moment == 'recorded':
            kill()
        length = await real_append(api, dataset_id, *args, **options)
        return kill() if is_output else length

    if is_due(writer, batches):
        OutputWriter.push = real_push
        if moment == 'ctrl-c':
            os.kill(os.getpid(), signal.SIGINT)
        elif moment in ('recorded', 'landed'):
            datasets.append = append_and_die
        else:
            await writer._saver.save()
            kill()
    await real_push(writer, batches)


OutputWriter.push = push
sys.exit(cli.main())
