"""Refuses an `--each` command that would run an item as code, or that has a placeholder which it would not fill."""

import re

from ...errors import JobError
from ...runner.shell import with_item
from ...wording.setting_names import setting

_INNER_SHELL = re.compile(r"""\b(?:ba|da|z|k)?sh\s+(?:-\w+\s+)*-\w*c\s+(?:--\s+)?(?:'[^']*|"[^"]*|\S*)\{\}""")
_EVAL = r"""(?:^|[;&|(`\n{]|\b(?:then|do|else|command|builtin)\s)\s*eval\s"""
_EVAL_OF_ITEM = re.compile(
    rf"""{_EVAL}(?:'[^']*'|"[^"]*"|[^'";&|\n])*?(?:'[^']*|"[^"]*)?\{{\}}|\{{\}}.*{_EVAL}""", re.DOTALL
)
_OTHER_PLACEHOLDER = re.compile(
    r'(?<![$\\])\{(?:\+?(?:\.{1,3}|//|/\.{0,3})|%|##|=.*?=)\}'
    r'|(?<![A-Za-z0-9\])}.$\\])\{-?[1-9]\d?(?:\.|//|/\.?)?\}'  # Not the count of a regular expression, as in `\d{3}`.
)


def check_placeholders(command: str) -> None:
    name = setting('workerEach')
    if other := _OTHER_PLACEHOLDER.search(command):
        raise JobError(
            f"{name} has GNU parallel's {other[0]}, but knows only {{}} for the item and {{#}} for its number. "
            'Work the rest out in the shell, as in "$(basename -- {})".'
        )
    command = with_item(command)
    if _INNER_SHELL.search(command) or _EVAL_OF_ITEM.search(command):
        raise JobError(
            f'{name} has {{}} in the code of an inner shell or of eval, which would run each item as code. '
            """The command is run by a shell already. For another, pass the item on: `bash -c 'echo "$1"' bash {}`"""
        )
