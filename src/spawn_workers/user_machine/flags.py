"""The command line's name for each input, and messages that use those names."""

import re
from collections.abc import Callable, Mapping

from ..inputs import Settings, WorkerOptions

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

_OWN = {'outFile': 'out', 'workerCommand': 'command', 'workerEach': 'each'}
"""What messages call the settings that only this machine has."""


def as_flag(field: str) -> str:
    """Return the flag of an input field, such as `--batch-size` for `batchSize`."""
    name, _, option = field.partition('.')
    flag = f'--{_OWN[name]}' if name in _OWN else FLAGS[name][0]
    return f'{option} in {flag}' if option else flag


def as_keyword(field: str) -> str:
    """Return the Python keyword of an input field, such as `batch_size` for `batchSize`."""
    name, _, option = field.partition('.')
    keyword = _OWN.get(name) or KEYWORDS[name]
    return f'{option} in {keyword}' if option else keyword


_PLAIN_WORDS = ('token', 'encoding')
_OPTIONS = '|'.join(field.alias or name for name, field in WorkerOptions.model_fields.items())
_WORD = re.compile(
    r'"[^"\n]*"|`[^`\n]*`|(?<!\w)\'[^\'\n]*\'(?!\w)|(?<!\S)\S*[/\\]\S*'  # Quoted text, URLs and paths stay as they are.
    rf'|(?<![\w.-])(?:workerOptions\.(?P<option>{_OPTIONS})|(?P<name>\w+))(?![\w-]|\.\w)'
)
_BEFORE_A_SETTING = re.compile(r'(?:^|\. |\b(?:[Ss]et|[Dd]rop|[Cc]lear) )\Z')


def _speller(names: Mapping[str, str]) -> Callable[[str], str]:
    def rename(word: re.Match[str]) -> str:
        if word['option']:
            return f'{word["option"]} in {names["workerOptions"]}'
        if word['name'] in _PLAIN_WORDS and not _BEFORE_A_SETTING.search(word.string, 0, word.start()):
            return word[0]
        return names.get(word['name'], word[0])

    return lambda message: _WORD.sub(rename, message)


with_flags = _speller(
    {alias: flags[0] for alias, flags in FLAGS.items()} | {name: f'--{own}' for name, own in _OWN.items()}
)
"""Rewrites a message so that it names flags, such as `--batch-size` for `batchSize`."""

with_keywords = _speller(KEYWORDS | _OWN)
"""Rewrites a message so that it names Python keywords, such as `batch_size`."""
