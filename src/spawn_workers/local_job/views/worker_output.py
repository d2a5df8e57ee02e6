"""Shows what a job's workers print, for `--verbose`, by following their logs."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

FOLLOW_SECS = 0.1


class _Logs:
    """The logs of a job's runs, from where they ended when the job began or was resumed."""

    def __init__(self, folder: Path, show: Callable[[str], None]) -> None:
        self._folder, self._show = folder, show
        self._read_bytes = {path: path.stat().st_size for path in folder.glob('*.log')}

    def show_new_lines(self, *, is_last: bool = False) -> None:
        for path in self._folder.glob('*.log'):
            with suppress(OSError):
                if (size := path.stat().st_size) > (start := min(self._read_bytes.get(path, 0), size)):
                    with path.open('rb') as file:
                        file.seek(start)
                        text = file.read()
                    text = text if is_last else text[: text.rfind(b'\n') + 1]
                    start += len(text)
                    if lines := text.decode(errors='replace').splitlines():
                        self._show('\n'.join(f'[{path.stem[:4]}] {line}' for line in lines))
                self._read_bytes[path] = start


@asynccontextmanager
async def showing_output(folder: Path, show: Callable[[str], None]) -> AsyncIterator[None]:
    """Show new lines of the logs while the block lasts, each after the first letters of its log's name."""
    logs, has_ended = _Logs(folder, show), asyncio.Event()

    async def follow() -> None:
        while not has_ended.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(has_ended.wait(), FOLLOW_SECS)
            await asyncio.to_thread(logs.show_new_lines, is_last=has_ended.is_set())

    following = asyncio.create_task(follow())
    try:
        yield
    finally:
        has_ended.set()
        await following
