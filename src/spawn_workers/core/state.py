"""Everything that a job must remember across a restart. The checkpoint is this, as JSON.

Every item is in exactly one place: `waiting`, a range that owns it, a delivery, `done` or `failed`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from .spans import Span, Spans

Role = Literal['owner', 'rival', 'probe', 'loser']
"""Only an owner holds its items. A rival races a part of an owner, a probe tests the worker, and a loser is ending."""

StopReason = Literal['user', 'timeout', 'budget', 'usage', 'outage', 'failedRuns', 'failure', 'error']

Mark = tuple[float, int]
"""A run's age in seconds, and how many items it had finished by then."""


@dataclass
class Attempt:
    """One run of a range, from the intent to start it until it has ended."""

    key: int
    memory_mbytes: int
    began_at: float
    requests_per_minute: int | None = None
    cost_cap_usd: float | None = None
    dataset_id: str | None = None
    """Where its rows go, with `exactlyOnce`."""
    sent: bool = False
    """The start may have been sent."""
    run_id: str | None = None
    ends_with_job: bool = False
    """Its timeout was cut to the job's."""
    unwanted: bool = False
    item_secs: float = 0
    """The speed that was expected of it, or 0 if none was known."""
    met_patch: bool = False
    """Its speed has changed sharply on its way."""
    marks: list[Mark] = field(default_factory=list)
    """The last few times that its progress rose."""
    seen_secs: float = 0
    """Its age when its progress was last looked at."""
    cost_usd: float = 0

    @property
    def items_done(self) -> int:
        return self.marks[-1][1] if self.marks else 0


@dataclass
class Delivery:
    """The rows of a successful attempt, on their way to the output."""

    start: int
    stop: int
    run_id: str
    dataset_id: str | None
    """None if the range held no request, and so needed no run."""
    ended_at: float
    rows_copied: int = 0


@dataclass
class Range:
    """A range that is queued or running. Its id is the `workerId`."""

    id: int
    start: int
    stop: int
    role: Role = 'owner'
    attempt: Attempt | None = None
    runs: int = 0
    failures: int = 0
    ready_at: float = 0
    is_suspect: bool = False
    """It is a part of a range that kept failing."""
    memory_mbytes: int = 0
    """More memory than the job's other ranges get, or 0."""
    races: int = 0
    owner_id: int | None = None
    """The range that this rival races."""
    result: Delivery | None = None
    """A rival's rows, held back until its side has won."""

    @property
    def size(self) -> int:
        return self.stop - self.start

    @property
    def label(self) -> str:
        return f'item {self.start}' if self.size == 1 else f'items {self.start} to {self.stop - 1}'

    @property
    def is_queued(self) -> bool:
        return self.attempt is None and self.result is None


@dataclass
class Stop:
    """Why a job is ending early."""

    reason: StopReason
    message: str


@dataclass
class Speeds:
    """What has been measured of the worker's speed."""

    startup_secs: float | None = None
    first_mark_secs: float | None = None
    """The usual age at which a run first shows progress."""
    edges: dict[int, Mark] = field(default_factory=dict)
    """For an index where waiting items begin or end, the time that a number of the items next to it took."""
    patches: int = 0
    runs: int = 0
    items: int = 0
    secs: float = 0
    largest: int = 0
    """The most items that a run has finished."""


@dataclass
class Bill:
    """An ended run whose cost is not final yet. Kept only under `maxCostUsd`."""

    items: int
    cost_usd: float
    reserved_usd: float
    cap_usd: float
    ended_at: float
    succeeded: bool


@dataclass
class Money:
    """What has been spent, and what it says about prices."""

    spent_usd: float = 0
    bills: dict[str, Bill] = field(default_factory=dict)
    item_usd: float | None = None
    cheapest_run_usd: float | None = None
    too_little_usd: float = 0
    """A run could not finish one item with this."""
    gb_sec_usd: float = 0
    hidden: bool = False


@dataclass
class State:
    """A job's progress."""

    total: int
    planned_total: int
    """The count on which the even split was made. Items that turn up later lie beyond it."""
    count_is_final: bool = True
    waiting: Spans = field(default_factory=Spans)
    ranges: dict[int, Range] = field(default_factory=dict)
    deliveries: list[Delivery] = field(default_factory=list)
    done: Spans = field(default_factory=Spans)
    failed: Spans = field(default_factory=Spans)
    isolated: Spans = field(default_factory=Spans)
    """The failed items that failed on their own."""
    discarded: list[Delivery] = field(default_factory=list)
    """Results that lost a race, for the coordinator to clear away."""
    stop: Stop | None = None
    ranges_made: int = 0
    attempts_made: int = 0

    failure_streak: int = 0
    failed_probes: int = 0
    last_failure: str = ''
    has_succeeded: bool = False
    is_flaky: bool = False
    """A range has succeeded on a retry, so one failure proves little."""

    memory_mbytes: int = 0
    """The memory that runs get now, or 0 for what the job began with."""
    items_survived: int = 0
    """The most items that a run got through with the present memory."""
    items_per_life: int | None = None
    """The longest range that outlives the worker's leak."""

    next_start_at: float = 0
    speeds: Speeds = field(default_factory=Speeds)
    money: Money = field(default_factory=Money)

    def add_range(self, span: Span, **more: Any) -> Range:
        self.ranges_made += 1
        made = self.ranges[self.ranges_made] = Range(self.ranges_made, *span, **more)
        return made

    def dissolve(self, range_: Range) -> None:
        """Put an owner's items back, to be cut anew."""
        del self.ranges[range_.id]
        self.waiting.add(range_.start, range_.stop)

    def dismiss(self, range_: Range) -> None:
        """Give up a range that holds no items, or no longer does."""
        if range_.result:
            self.discarded.append(range_.result)
        if range_.attempt:
            range_.role, range_.owner_id, range_.attempt.unwanted = 'loser', None, True
        else:
            del self.ranges[range_.id]

    def running(self) -> list[tuple[Range, Attempt]]:
        """The attempts that hold a slot: those being started or aborted too."""
        return [(range_, range_.attempt) for range_ in self.ranges.values() if range_.attempt]

    def owners(self) -> Iterator[Range]:
        return (range_ for range_ in self.ranges.values() if range_.role == 'owner')

    def rivals_of(self, owner: Range) -> list[Range]:
        return [range_ for range_ in self.ranges.values() if range_.owner_id == owner.id] if owner.races else []

    def items_queued(self) -> int:
        return self.waiting.size + sum(range_.size for range_ in self.owners() if range_.is_queued)

    def unfinished(self) -> Spans:
        """Every item that is not done."""
        spans = Spans()
        holders: list[Range | Delivery] = [*self.owners(), *self.deliveries]
        for span in [*self.waiting, *self.failed, *((holder.start, holder.stop) for holder in holders)]:
            spans.add(*span)
        return spans

    def validate(self) -> None:
        everything = self.unfinished()
        for span in self.done:
            everything.add(*span)
        assert everything.spans == [(0, self.total)], f'items are lost: {everything.spans} of {self.total}'
        for range_ in self.ranges.values():
            assert range_.role != 'loser' or range_.attempt, f'range {range_.id} has lost but stays'
            assert range_.role != 'rival' or self.ranges[range_.owner_id or 0].attempt, f'{range_.id} races nobody'
