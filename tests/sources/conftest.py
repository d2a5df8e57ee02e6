import pytest

from spawn_workers.sources import read_path


@pytest.fixture
def read(tmp_path):
    """Save the content in a file, by default one whose name says nothing, and read it."""

    def save_and_read(content, *, name='list', url_column=None):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_path(path, url_column=url_column))

    return save_and_read
