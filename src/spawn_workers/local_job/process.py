"""What a job needs of the process that runs it: the name of this package, and enough open files."""

import sys
from contextlib import suppress

OPEN_FILES_WANTED = 10_240
PACKAGE = __name__.rsplit('.', 2)[0]
"""The name under which spawn-workers was imported, and of its logger. `apify run` puts `src.` before it."""


def raise_open_files_limit() -> None:
    """Raise the limit on open files. Each run needs connections of its own, and a shell may allow only 256."""
    if sys.platform != 'win32':
        import resource  # noqa: PLC0415

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = OPEN_FILES_WANTED if hard == resource.RLIM_INFINITY else min(OPEN_FILES_WANTED, hard)
        with suppress(ValueError):  # It is more than the system allows.
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
