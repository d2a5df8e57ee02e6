"""The input that the job gives to each worker run."""

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel


class WorkerInput(BaseModel):
    """A worker's input. The keys of the job's `workerInput` are kept, as they were spelled, in `model_extra`."""

    model_config = ConfigDict(alias_generator=to_camel, extra='allow', frozen=True)

    offset: int = Field(ge=0)
    """The index of the range's first row in the input dataset."""
    limit: int = Field(ge=1)
    """The number of rows in the range."""
    input_dataset_id: str
    output_dataset_id: str
    worker_id: int = 1
    parent_run_id: str | None = None
    is_worker: bool = True
    empty_dataset: bool = False
    """The job has no list, and the worker finds its work elsewhere."""
    wants_receipts: bool = False
    """Whether the job wants a receipt for each finished item. Set only if the input schema has this field."""
    max_requests_per_minute: float | None = Field(default=None, gt=0)
    """This worker's share of the job's rate limit."""
