"""Gathers results into batches, and stores those without holding up the pool."""

import itertools
import logging
import os
import threading
from collections.abc import Callable
from typing import Any

from ..errors import JobError
from .api import PUSH_BYTES
from .temporary_queue import Result

PUSH_ITEMS_MAX = 10_000
LOCAL_PUSH_SECS = 0.25

logger = logging.getLogger(__name__)


class Output:
    """Calls `push` with each batch and its status fields, from a thread of its own. If that fails, the run fails."""

    def __init__(self, push: Callable[[list[Result], dict[str, Any]], None], every_secs: float) -> None:
        self._push, self._every_secs = push, every_secs
        self._results: list[Result] = []
        self._status: dict[str, Any] = {}
        self._bytes, self._is_closed = 0, False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._push_until_closed, daemon=True)
        self._thread.start()

    def add(self, results: list[Result]) -> None:
        """Queue results for the next push. Waits while a whole push is queued."""
        with self._changed:
            self._changed.wait_for(lambda: not self._is_full())
            self._results += results
            self._bytes += sum(map(len, itertools.chain.from_iterable(result.rows for result in results)))
            if self._is_full():
                self._changed.notify_all()

    def add_status(self, **fields: Any) -> None:
        """Add status fields to the next push, which is then made even if no item has finished."""
        with self._changed:
            self._status.update(fields)

    def close(self) -> None:
        """Wait until all is pushed."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
        self._thread.join()

    def _is_full(self) -> bool:
        return self._bytes >= PUSH_BYTES or len(self._results) >= PUSH_ITEMS_MAX

    def _push_until_closed(self) -> None:
        is_last = False
        while not is_last:
            with self._changed:
                self._changed.wait_for(lambda: self._is_closed or self._is_full(), self._every_secs)
                results, self._results, self._bytes, is_last = self._results, [], 0, self._is_closed
                status, self._status = self._status, {}
                self._changed.notify_all()
            try:
                if results or status:
                    self._push(results, status)
            except Exception as error:
                is_bug = not isinstance(error, JobError | OSError)
                logger.log(logging.ERROR, f'Rows could not be stored. {error}', exc_info=is_bug)
                os._exit(1)
