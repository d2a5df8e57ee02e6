"""Reads the run's input, and starts the kind of run that it asks for."""

import logging
import os
import sys
from pathlib import Path

from .. import clock
from ..errors import JobError, LoadError
from ..runner.schema import Task
from ..wording.setting_names import name_settings_with
from .api import STORE_VARIABLE, Api
from .machine import ActorMachine
from .mask import Mask
from .range_run import run_range
from .run_input import RunInput
from .standalone.run import run_standalone
from .standalone.storage import ApiStorage, LocalStorage, Storage

logger = logging.getLogger(__name__)


class _MaskingFormatter(logging.Formatter):
    mask = Mask()

    def format(self, record: logging.LogRecord) -> str:
        return self.mask.text(f'{record.levelname} {super().format(record)}')


def main(task: Task, folder: Path) -> None:
    """Run the function in `folder`, and exit with 1 unless the run has succeeded."""
    started_at, handler, formatter = clock.now(), logging.StreamHandler(), _MaskingFormatter()
    handler.setFormatter(formatter)
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    name_settings_with(lambda field: 'params' if field == 'workerInput' else field)
    api = Api() if STORE_VARIABLE in os.environ else None
    storage: Storage = ApiStorage(api) if api else LocalStorage()
    is_driven = False
    try:
        given = RunInput.parse(storage.record(os.environ.get('ACTOR_INPUT_KEY', 'INPUT')))
        formatter.mask, machine = given.mask, ActorMachine(task, folder, given)
        if api and (is_driven := 'inputDatasetId' in given.fields):
            run_range(api, given, machine, started_at)
        else:
            run_standalone(storage, given, machine)
    except JobError as error:
        # A job quotes the log's last error, which should be the traceback of a worker that could not load.
        logger.log(logging.WARNING if is_driven and isinstance(error, LoadError) else logging.ERROR, error)
        if not is_driven:
            storage.set_status(formatter.mask.text(str(error)), is_last=True)
        sys.exit(1)
