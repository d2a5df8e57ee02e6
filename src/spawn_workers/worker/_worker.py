"""A worker's side of a job."""

import math
from dataclasses import dataclass
from typing import Self

from apify import Actor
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

    @property
    def max_requests_per_minute(self) -> float:
        """The worker's share of the rate limit, or infinity: Crawlee's `max_tasks_per_minute` takes either."""
        return self.input.max_requests_per_minute or math.inf
