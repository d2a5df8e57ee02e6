"""Records what is known of each item. An item's id is its place in the job's list, and never changes."""

import itertools
import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from enum import IntEnum
from typing import Any, Literal, NamedTuple, TypeVar

from ...store.ids import Ids, Span
from .reasons import PAGE_LIMIT

K = TypeVar('K', bound=Hashable)


class ItemState(IntEnum):
    """The state of an item. The journal stores these names."""

    WAITING = 0
    """It waits for a run, with its neighbours."""
    AGAIN = 1
    """It waits for a run, to be packed with items from elsewhere in the list."""
    BUSY = 2
    """A range has it, or its rows are being delivered."""
    PARKED = 4
    """Its run left it unfinished. It is tried again or given up once all other work is done."""
    BLAMED = 5
    """Its runs have failed. That becomes final once a probe or another run shows that the worker works."""
    FAILED = 6
    """Its range failed for good."""
    FOUND = 7
    """A worker has found it as a link. It waits until enough others have been found to be worth a run."""
    ISOLATED = 8
    """It failed in a run of its own, or cannot be run again without doubling rows."""
    DONE = 9
    """It has a receipt, or a run that succeeded gave rows that name it."""
    INFERRED = 10
    """A run that ended early gave it a row, and one row is taken to finish an item."""
    UNCHECKED = 11
    """Its run succeeded, but nothing ties rows to it."""
    CUT = 12
    """It is unchecked, and its run is known to have stopped at a limit or lost pages to redirects."""
    NO_ROW = 13
    """It was given up. If it has `rows`, they may not be all."""
    BLANK = 14
    """The list has an empty row here."""
    LEFT_OUT = 15
    """It is a link beyond `maxDepth` or `maxTotalItems`. It becomes an item if the job goes on with a higher limit."""


UNFINISHED = tuple(state for state in ItemState if state <= ItemState.ISOLATED)
IN_PROGRESS = tuple(state for state in ItemState if state <= ItemState.BLAMED)
"""The states of an item that is being run, or may be run again without anyone asking."""
FINISHED = (ItemState.DONE, ItemState.INFERRED, ItemState.UNCHECKED, ItemState.CUT)

Standing = Literal['open', 'failed', 'done', 'partial', 'unchecked', 'empty', 'blank', 'left_out']
"""How an item is counted in reports. A `partial` one is unchecked too, but has rows and may lack further ones."""

WITH_RESULT: tuple[Standing, ...] = ('done', 'partial', 'unchecked')

_STANDINGS: dict[ItemState, Standing] = {
    ItemState.BLAMED: 'failed',
    ItemState.FAILED: 'failed',
    ItemState.ISOLATED: 'failed',
    ItemState.DONE: 'done',
    ItemState.INFERRED: 'done',
    ItemState.UNCHECKED: 'unchecked',
    ItemState.CUT: 'unchecked',
    ItemState.NO_ROW: 'empty',
    ItemState.BLANK: 'blank',
    ItemState.LEFT_OUT: 'left_out',
}


class Entry(NamedTuple):
    """What is known of an item."""

    state: ItemState = ItemState.WAITING
    tries: int = 0
    """How many runs that succeeded have reached it and given it no row."""
    reason: str = ''
    is_error: bool = False
    """The reason is a complaint of the worker's."""
    run_id: str | None = None
    """The last run that told something of it."""
    rows: int = 0
    """How many of its rows are in the output. It is kept only where another run of the item could double them."""
    depth: int = 0
    """How many links lead from the user's list to it."""
    lane: int = 0
    """The lane of an item that was found as a link, under `maxWorkersPerHost`."""

    @property
    def standing(self) -> Standing:
        standing = _STANDINGS.get(self.state, 'open')
        if standing == 'done' or self.state == ItemState.ISOLATED:
            return standing
        has_met_page_limit = self.state == ItemState.CUT and self.reason == PAGE_LIMIT
        return 'partial' if self.rows or has_met_page_limit else standing


class Change(NamedTuple):
    """New values for some fields of some items' entries."""

    ids: Ids
    values: dict[str, Any]


class Ledger:
    """Keeps an entry for each item. That takes five bytes an item, since equal entries are stored once."""

    def __init__(self, size: int = 0) -> None:
        self._states, self._numbers = bytearray(), array('I')
        self._entries, self._number_of = [Entry()], {Entry(): 0}
        self._by_state, self._by_standing = Counter[ItemState](), Counter[Standing]()
        self._by_number = Counter[int]()
        self.changes: list[Change] = []
        """The changes that the journal does not have yet. Replaying all changes rebuilds the ledger."""
        self.grow(size)

    def __len__(self) -> int:
        return len(self._states)

    def __getitem__(self, id_: int) -> Entry:
        return self._entries[self._numbers[id_]]

    def grow(self, size: int) -> None:
        """Add waiting items, up to this many in all."""
        more = max(0, size - len(self))
        self._states += bytes(more)
        self._numbers.extend(itertools.repeat(0, more))
        self._count(0, more)

    def update(self, ids: Ids, **values: Any) -> None:
        """Change some fields of these items' entries."""
        if not ids:
            return
        self.changes.append(Change(ids, values))
        numbers = self._numbers_of(ids)
        new = {old: self._number(self._entries[old]._replace(**values)) for old in numbers}
        for old, count in numbers.items():
            self._count(old, -count)
            self._count(new[old], count)
        for start, stop in ids.spans():
            self._numbers[start:stop] = array('I', map(new.__getitem__, self._numbers[start:stop]))
            if 'state' in values:
                self._states[start:stop] = bytes([values['state']]) * (stop - start)

    # Questions

    def count(self, *states: ItemState) -> int:
        return sum(self._by_state[state] for state in states)

    def count_standing(self, *standings: Standing) -> int:
        return sum(self._by_standing[standing] for standing in standings)

    def stretches(self, *states: ItemState, within: Span | None = None) -> Iterator[Span]:
        """Yield each stretch of items that are in these states."""
        start, stop = within or (0, len(self))
        firsts = [
            first for state in states if self._by_state[state] and (first := self._states.find(state, start, stop)) >= 0
        ]
        if firsts:  # Finding a byte is far quicker than the pattern's search.
            streaks = re.compile(b'[%s]+' % re.escape(bytes(states))).finditer(self._states, min(firsts), stop)
            yield from (streak.span() for streak in streaks)

    def find(self, *states: ItemState, among: Ids | None = None) -> Ids:
        """Return the items that are in these states."""
        if among is None:
            return Ids(self.stretches(*states))
        return among.pick(b''.join(self._states[start:stop] for start, stop in among.spans()), *states)

    def find_standing(self, *standings: Standing) -> Ids:
        """Return the items that have these standings."""
        states = [each for each in ItemState if 'partial' in standings or _STANDINGS.get(each, 'open') in standings]
        return self.group(self.find(*states), lambda entry: entry.standing in standings).get(True, Ids())

    def entries(self, ids: Ids) -> Counter[Entry]:
        """Return how many of these items have each entry."""
        return Counter({self._entries[number]: count for number, count in self._numbers_of(ids).items()})

    def all_entries(self) -> Counter[Entry]:
        """Return how many items have each entry, without looking at every item."""
        return Counter({self._entries[number]: count for number, count in self._by_number.items() if count})

    def group(self, ids: Ids, key: Callable[[Entry], K]) -> dict[K, Ids]:
        """Group items by a key that is computed from their entries."""
        keys = {number: key(self._entries[number]) for number in self._numbers_of(ids)}
        if len(set(keys.values())) == 1:
            return {keys.popitem()[1]: ids}
        groups = defaultdict[K, 'array[int]'](lambda: array('q'))
        for id_ in ids:
            groups[keys[self._numbers[id_]]].append(id_)
        return {each: Ids.of(members) for each, members in groups.items()}

    def _numbers_of(self, ids: Ids) -> Counter[int]:
        numbers = memoryview(self._numbers)
        return Counter(itertools.chain.from_iterable(numbers[start:stop] for start, stop in ids.spans()))

    def _number(self, entry: Entry) -> int:
        if entry not in self._number_of:
            self._number_of[entry] = len(self._entries)
            self._entries.append(entry)
        return self._number_of[entry]

    def _count(self, number: int, count: int) -> None:
        self._by_number[number] += count
        self._by_state[self._entries[number].state] += count
        self._by_standing[self._entries[number].standing] += count
