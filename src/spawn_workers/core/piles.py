"""Gives every item that a job handles a position.

The list has the positions from 0. An item that a run leaves over is copied to a pile, a further list that the job owns,
and gets a position there. So scattered leftovers make one range again, and progress stays a few intervals. There is a
pile for each cause and number of retries used, so an item's count of retries is part of its position.
"""

from typing import Literal, NamedTuple, Self, get_args

from .spans import Span

PILE_SIZE = 10**12

Cause = Literal['rest', 'tail', 'error', 'silent']
"""Why items were left over.

- `rest`: their run ended before it had finished them.
- `tail`: they are the end of a run that succeeded, which may have stopped at a limit.
- `error`: the worker gave up on them.
- `silent`: they gave no row, and the worker did not say why.
"""
_CAUSES: tuple[Cause, ...] = get_args(Cause)


class Pile(NamedTuple):
    """Leftovers of one kind. The list itself counts as a pile of `rest` with no retry used."""

    retries: int
    cause: Cause

    @classmethod
    def at(cls, position: int) -> Self:
        retries, cause = divmod(max(0, position // PILE_SIZE - 1), len(_CAUSES))
        return cls(retries, _CAUSES[cause])

    @property
    def start(self) -> int:
        return (1 + self.retries * len(_CAUSES) + _CAUSES.index(self.cause)) * PILE_SIZE

    @property
    def span(self) -> Span:
        return self.start, self.start + PILE_SIZE

    @property
    def is_shuffled(self) -> bool:
        """Whether the pile is in random order, so that its first items are a sample of it."""
        return self.cause != 'rest'
