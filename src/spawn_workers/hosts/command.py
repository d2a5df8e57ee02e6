"""`spawn-workers run`, once its flags have been read."""

import asyncio

from ..errors import JobError
from ..planning.waiting import DaemonThreads
from .closing import print_closing
from .order import Order
from .process import allow_connections, stop_on_signals
from .session import run_here
from .terminal import Terminal


async def run_command(order: Order, *, gives_commands: bool = True) -> int:
    """Run a job in the terminal, and return the exit status."""
    terminal = take_over_process()
    terminal.gives_commands = gives_commands
    try:
        with terminal.showing():
            async with run_here(order, order.settings(), terminal) as ended:
                pass
    except JobError as error:
        raise JobError(terminal.for_terminal(str(error))) from None
    print_closing(ended, terminal)
    return 0 if ended.result.summary.succeeded else 1


def take_over_process() -> Terminal:
    """Return the terminal, with this process's signals, limits and threads set up for it."""
    terminal = Terminal()
    stop_on_signals(terminal.stop_requested)
    allow_connections()
    asyncio.get_running_loop().set_default_executor(DaemonThreads())
    return terminal
