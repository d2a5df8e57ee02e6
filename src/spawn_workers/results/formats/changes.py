"""What a format had to alter in the rows that it wrote."""

from collections.abc import Sequence
from typing import NamedTuple


class Changes(NamedTuple):
    """How a file's cells differ from the rows' values."""

    escaped_cells: int = 0
    """How many cells got an apostrophe, so that a spreadsheet does not take them for formulas."""
    cut_cells: Sequence[str] = ()
    """Each cell that was too long, as in `B17 (description)`."""
