"""The flag and the Python keyword of each input field."""

from ..settings import Settings

_SHORT_NAMES = {
    'worker_actor_id': 'worker',
    'worker_task_id': 'task',
    'input_file': 'urls',
    'worker_count': 'workers',
}
_ALIASES = {name: field.alias or name for name, field in Settings.model_fields.items()}

FLAGS = {
    alias: [f'--{each.replace("_", "-")}' for each in (_SHORT_NAMES.get(name), name) if each]
    for name, alias in _ALIASES.items()
}
"""The flags of each input. Messages use the first."""

KEYWORDS = {alias: name for name, alias in _ALIASES.items()} | {'workerActorId': 'worker', 'inputFile': 'urls'}
"""The keyword of `spawn_workers.run` for each input."""

_LOCAL_ONLY = {
    'outFile': 'out',
    'workerCommand': 'command',
    'workerEach': 'each',
    'limit': 'limit',
    'verbose': 'verbose',
    'fresh': 'fresh',
    'onApify': 'on_apify',
    'env': 'env',
    'include': 'include',
}
"""What messages call the settings that only this machine has."""


def as_flag(field: str) -> str:
    """Return the flag of an input field, such as `--batch-size` for `batchSize`."""
    name, _, option = field.partition('.')
    flag = f'--{_LOCAL_ONLY[name].replace("_", "-")}' if name in _LOCAL_ONLY else FLAGS.get(name, [name])[0]
    return f'{option} in {flag}' if option else flag


def as_keyword(field: str) -> str:
    """Return the Python keyword of an input field, such as `batch_size` for `batchSize`."""
    name, _, option = field.partition('.')
    keyword = _LOCAL_ONLY.get(name) or KEYWORDS.get(name, name)
    return f'{option} in {keyword}' if option else keyword
