"""Gives a Python worker its input, its requests and its output dataset."""

import asyncio
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

from apify import Actor, Request
from apify.storages import Dataset

from ._input import WorkerInput
from ._requests import RangeRequests


@dataclass(frozen=True, kw_only=True)
class Worker:
    """One run's part of a job. Get it from `Worker.open()`."""

    input: WorkerInput
    requests: RangeRequests
    """The range's requests: a Crawlee request loader, and an async iterator."""
    output: Dataset
    """Where the rows go."""
    _unsent: list[dict[str, Any]] = field(default_factory=list, init=False, repr=False, compare=False)
    _pushing: asyncio.Lock = field(default_factory=asyncio.Lock, init=False, repr=False, compare=False)

    @classmethod
    async def open(cls) -> Self:
        """Read the run's input and open its datasets. Call it inside `async with Actor`."""
        run_input = WorkerInput.model_validate(await Actor.get_input() or {})
        source = await Actor.open_dataset(id=run_input.input_dataset_id)
        return cls(
            input=run_input,
            requests=RangeRequests(source, run_input.offset, 0 if run_input.empty_dataset else run_input.limit),
            output=await Actor.open_dataset(id=run_input.output_dataset_id),
        )

    async def finish(self, item: Request | str, rows: dict[str, Any] | Iterable[dict[str, Any]] = ()) -> None:
        """Write all the rows of an item, and its receipt if the job wants one.

        Args:
            item: The request as the worker got it, or its URL or text.
            rows: One row, several or none.

        """
        new_rows = [rows] if isinstance(rows, dict) else list(rows)
        if self.input.wants_receipts:
            new_rows.append({'#done': item if isinstance(item, str) else item.url})
        self._unsent.extend(new_rows)
        async with self._pushing:  # A large push is sent in parts, between which no other item's rows may come.
            unsent = self._unsent.copy()
            self._unsent.clear()
            if unsent:
                await self.output.push_data(unsent)

    @property
    def max_requests_per_minute(self) -> float:
        """The worker's share of the rate limit, or infinity: Crawlee's `max_tasks_per_minute` takes either."""
        return self.input.max_requests_per_minute or math.inf
