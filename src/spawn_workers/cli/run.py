"""`spawn-workers run`, once its flags have been read."""

import asyncio
import sys

from ..errors import JobError
from ..local_job.arguments import STANDARD_OUTPUT, JobArguments
from ..local_job.process import raise_open_files_limit
from ..local_job.run import run_from_this_machine
from ..machine.signals import stop_on_signals
from ..waiting import DaemonThreads
from .final_output import needs_attention, print_final_output
from .terminal import Terminal


async def run_command(arguments: JobArguments, *, shows_commands: bool = True, is_quiet: bool = False) -> int:
    """Run a job in the terminal, and return the exit status."""
    terminal = set_up_process()
    terminal.shows_commands, terminal.is_quiet, terminal.is_verbose = shows_commands, is_quiet, arguments.is_verbose
    prints_rows = arguments.out == STANDARD_OUTPUT
    printing = asyncio.create_task(_print_rows(terminal) if prints_rows else asyncio.sleep(0))
    try:
        with terminal.showing(with_bar=not (prints_rows and sys.stdout.isatty())):
            async with run_from_this_machine(arguments, arguments.settings(), terminal) as ended:
                pass
    except JobError as error:
        error.args = (terminal.for_terminal(str(error)),)
        raise
    finally:
        terminal.feed.close()
    await printing
    if not is_quiet or needs_attention(ended):
        print_final_output(ended, terminal, sys.stderr if prints_rows else sys.stdout)
    return 0 if ended.result.summary.succeeded else 1


async def _print_rows(terminal: Terminal) -> None:
    """Write the rows to standard output as they come. The job stops if the reader closes the pipe."""

    def write() -> None:
        with open(sys.stdout.fileno(), 'wb', closefd=False) as output:
            for lines in terminal.feed.batches():
                output.writelines(lines)
                output.flush()

    try:
        await asyncio.to_thread(write)
    except BrokenPipeError:
        terminal.stop_requested.set()
    except OSError as error:
        terminal.stop_requested.set()
        raise JobError(f'The rows could not be written to standard output: {error.strerror}.') from None


def set_up_process() -> Terminal:
    """Set up this process's signals, limits and threads for a job, and return the terminal that shows it."""
    terminal = Terminal()
    stop_on_signals(terminal.stop_requested)
    raise_open_files_limit()
    asyncio.get_running_loop().set_default_executor(DaemonThreads())
    return terminal
