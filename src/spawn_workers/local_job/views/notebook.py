"""Shows a job's progress in a notebook."""

import html
import sys
from typing import Any

from ...environment import Progress
from .job_view import JobView


class NotebookView(JobView):
    """A progress bar in the cell that started the job, in plain HTML so that no widgets are needed."""

    def __init__(self, display: Any, *, shows_commands: bool) -> None:
        super().__init__(progress_secs=0.5, shows_commands=shows_commands)
        self._handle = display(_bar(0, 1, 'Preparing the job.'), raw=True, display_id=True)

    async def show_progress(self, progress: Progress) -> None:
        self.show_bar(progress.items_done, progress.items_total, progress.message)

    def show_bar(self, done: int, total: int, message: str) -> None:
        self._handle.update(_bar(done, max(total, 1), self.for_terminal(message)), raw=True)


def view_for_caller(*, shows_commands: bool) -> JobView:
    """Return the view of a job that the Python API starts."""
    ipython = sys.modules.get('IPython')
    if ipython and hasattr(ipython.get_ipython(), 'kernel'):
        return NotebookView(ipython.display.display, shows_commands=shows_commands)
    return JobView(shows_commands=shows_commands)


def _bar(done: int, total: int, message: str) -> dict[str, str]:
    markup = f'<progress value="{done}" max="{total}" style="width: 15em"></progress> {html.escape(message)}'
    return {'text/html': markup, 'text/plain': message}
