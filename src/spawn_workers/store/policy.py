"""The settings by which the store decides on retries, rows and links."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Self

from ..runner.errors import Error

FOUND_ITEMS_MAX = 1_000_000
"""How many items links may add where `maxTotalItems` is not set."""
LEFT_OUT_MAX = 10_000_000


@dataclass(frozen=True, kw_only=True)
class Policy:
    """`Settings` explains the fields of the same name."""

    max_retries: int = 0
    max_outage_secs: float = 1800
    require_rows: bool = False
    required_fields: Sequence[str] | None = None
    unique_by: Sequence[str] | None = None
    attach_item_as: str | None = None
    max_depth: int | None = None
    max_total_items: int | None = None
    allowed_hosts: Sequence[str] | None = None
    redact: Callable[[str], str] = str
    """Takes the job's tokens out of a text that is stored for reports."""

    def allows_retry(self, failed_attempts: int, error: Error | None = None) -> bool:
        """Return whether an item is tried again after `failed_attempts` attempts, the last with this error."""
        is_curable = not (error and (error.is_final or (error.retry_after or 0) > self.max_outage_secs))
        return is_curable and failed_attempts <= self.max_retries

    @classmethod
    def of(cls, settings: object, redact: Callable[[str], str]) -> Self:
        same = {each.name: getattr(settings, each.name) for each in fields(cls) if each.name != 'redact'}
        return cls(**same, redact=redact)
