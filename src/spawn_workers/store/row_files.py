"""A file of JSON Lines that grows in step with the store's commits."""

from pathlib import Path


class RowFile:
    """Rows are written just before the commit that counts them, so a kill can leave only a tail to cut off."""

    def __init__(self, path: Path, size_bytes: int) -> None:
        self.path, self.size_bytes = path, size_bytes
        self._unwritten: list[bytes] = []
        self._written_bytes = size_bytes

    @property
    def unwritten_bytes(self) -> int:
        return self.size_bytes - self._written_bytes

    def add(self, rows: list[bytes]) -> int:
        """Queue rows, and return how many bytes they take."""
        if not rows:
            return 0
        self._unwritten.append(lines := b'\n'.join(rows) + b'\n')
        self.size_bytes += len(lines)
        return len(lines)

    def write(self) -> None:
        if self._unwritten:
            with self.path.open('ab') as file:
                if file.tell() != self._written_bytes:
                    raise OSError(0, 'it was changed while the job ran', str(self.path))
                file.write(b''.join(self._unwritten))
            self._unwritten, self._written_bytes = [], self.size_bytes

    def stored_bytes(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0

    def cut(self, size_bytes: int) -> None:
        """Drop what lies beyond a size."""
        self.size_bytes = self._written_bytes = size_bytes
        if self.stored_bytes() > size_bytes:
            with self.path.open('r+b') as file:
                file.truncate(size_bytes)

    def count_rows(self) -> int:
        if not self.path.exists():
            return 0
        with self.path.open('rb') as file:
            return sum(1 for _ in file)
