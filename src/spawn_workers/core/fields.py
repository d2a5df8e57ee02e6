"""What a sample of the rows shows of their fields. The checkpoint stores it as it is."""

from dataclasses import dataclass, field


@dataclass
class FieldCount:
    """What the sampled rows show of one field."""

    filled: float = 0
    """In about how many of the job's rows it has a value."""
    last_filled_at: float = 0
    """About how many rows the job had when it last had one."""
    last_filled_sample: int = 0
    has_gone_empty: bool = False


@dataclass
class Fields:
    """The fields of the output's rows, from a sample."""

    rows: float = 0
    samples: int = 0
    counts: dict[str, FieldCount] = field(default_factory=dict)

    def shares(self) -> dict[str, float]:
        """Return, for each field, the share of the rows in which it is filled."""
        return {name: round(count.filled / self.rows, 3) for name, count in self.counts.items()}
