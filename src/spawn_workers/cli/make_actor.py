"""`spawn-workers make-actor`: writes an Actor's folder around a function."""

import shlex
import sys
from pathlib import Path

from ..local_job.actor_folder.writing import write_actor
from .terminal import print_outcome

_EXAMPLE_INPUT = '{"startUrls": [{"url": "https://example.com"}]}'


async def make_actor(reference: str, setup: str | None, folder: Path) -> int:
    """Write the folder, and return the exit status."""
    written = await write_actor(reference, setup, folder, cwd=Path.cwd())
    path = shlex.quote(str(folder) if folder.is_absolute() else f'./{folder}')
    lines = [
        ('Modules', ', '.join(written.modules) or 'none'),
        ('Packages', ', '.join(written.packages) or 'none'),
        ('Secrets', 'A scan of the copied code found none, but it can miss some. Look before you publish.'),
        ('Try it', f'spawn-workers run --worker {path} --urls urls.txt'),
        ('Or alone', f'cd {path} && apify run --input {shlex.quote(_EXAMPLE_INPUT)}'),
        ('Deploy', f'cd {path} && apify push'),
    ]
    print_outcome('Written:', 'green', f'{folder} is an Actor that calls {reference}.', lines, sys.stdout)
    return 0
