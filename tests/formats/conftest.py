import json

import pytest

from spawn_workers.results.formats.export import write_temporary
from spawn_workers.results.formats.json_rows import RowsToWrite


@pytest.fixture
def write(tmp_path):
    """Adds rows, or lines of JSON, to a result file. Returns what the format changed."""

    def write(path, rows, **options):
        lines = [row if isinstance(row, str) else json.dumps(row) for row in rows]
        (source := tmp_path / 'source').write_text(''.join(f'{line}\n' for line in lines))
        changes = write_temporary(temp_path := tmp_path / 'temp', path, RowsToWrite(source, **options), add=True)
        temp_path.replace(path)
        return changes

    return write
