"""How many items may fail in a job that exits with 0."""

from typing import NamedTuple

from .wording.setting_names import setting

DEFAULT_PERCENT = 50


class Tolerance(NamedTuple):
    """`toleratedFailedItems` and `toleratedFailedPercent`. If both are set, the one that allows more counts."""

    items: int | None = None
    percent: float | None = None

    def or_default(self, *, is_strict: bool) -> 'Tolerance':
        """Return the tolerance in force. A job `is_strict` under `requireRows`, or if a range has no retry left."""
        return Tolerance(percent=DEFAULT_PERCENT) if self == Tolerance() and not is_strict else self

    def most_failed(self, total: int) -> int:
        return max(self.items or 0, int((self.percent or 0) * total / 100 + 1e-9))

    def name(self, total: int) -> str:
        """Return the setting that counts, with its value, for a message."""
        if self.percent is None or self.most_failed(total) == self.items:
            return f'{setting("toleratedFailedItems")} ({self.items or 0:,})'
        return f'{setting("toleratedFailedPercent")} ({self.percent:g}%)'
