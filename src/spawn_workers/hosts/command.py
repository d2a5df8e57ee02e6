"""`spawn-workers run`, once its flags have been read."""

from pathlib import Path

from rich.console import Console

from ..errors import JobError
from ..inputs import Settings
from ..reports.summary import SUCCESSES
from . import export
from .session import run_here
from .terminal import print_closing, terminal


async def run_command(settings: Settings, storage: Path, out: Path | None) -> int:
    """Returns the exit status."""
    if out:
        _check_out(settings, out)
    with terminal(storage) as laptop:
        async with run_here(laptop, settings) as result:
            succeeded = result.summary['status'] in SUCCESSES
            rows = result.rows if succeeded or result.summary['rows'] else None  # Nothing replaces earlier results.
            if out and rows:
                export.write_rows(out, rows)
    print_closing(Console(markup=False, highlight=False, soft_wrap=True), result, rows and (out or rows))
    return 0 if succeeded else 1


def _check_out(settings: Settings, out: Path) -> None:
    export.check_destination(out)
    if settings.fire_and_forget:
        raise JobError('--out needs the job to wait for its rows: drop it, or --fire-and-forget.')
    if out.resolve() == Path(settings.input_file or '').resolve():
        raise JobError('--out would overwrite the list of URLs: choose another file.')
