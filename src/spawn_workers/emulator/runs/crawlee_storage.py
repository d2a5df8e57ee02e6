"""The storage folder that Crawlee, for Python or JavaScript, gets in one run of a command."""

from dataclasses import dataclass
from pathlib import Path


@dataclass
class CrawleeStorage:
    """One run's folder. Runs that shared a folder would share a request queue, and purge it at each start."""

    path: Path
    _rows_seen: int = 0

    def variables(self) -> dict[str, str]:
        """Return the environment variables that send Crawlee and Apify's SDK here."""
        return dict.fromkeys(('CRAWLEE_STORAGE_DIR', 'APIFY_LOCAL_STORAGE_DIR'), str(self.path))

    def count_rows(self) -> int:
        """Return how many rows the default dataset has. Only new files are checked."""
        while (self._dataset / f'{self._rows_seen + 1:09}.json').exists():
            self._rows_seen += 1
        return self._rows_seen

    def row_files(self) -> list[Path]:
        """Return the files of the default dataset, one a row, in their order."""
        return sorted(self._dataset.glob('[0-9]*.json'))

    @property
    def _dataset(self) -> Path:
        return self.path / 'datasets' / 'default'
