"""The environment variables that the user names for a function on Apify."""

import os
import re
from collections.abc import Iterable, Mapping

from ...apify_api.redaction import secret_texts
from ...errors import JobError
from ...wording.setting_names import setting

_SET_BY_APIFY = re.compile('(?:APIFY|ACTOR)_.*')
_READ_IN_CODE = re.compile(rb"""(?:environ\[|environ\.get\(|getenv\()\s*["'](\w+)""")
_FOR_PYTHON = re.compile(
    r'PATH|HOME|USER|LOGNAME|LANG|TZ|TMPDIR|TE?MP|VIRTUAL_ENV|SYSTEMROOT|USERPROFILE|(?:LOCAL)?APPDATA|(?:HTTPS?|NO)_PROXY'
    r'|(?:PYTHON|CONDA|PYENV|LC_|LD_|DYLD_|XDG_|SSL_|REQUESTS_CA|APIFY_)\w*',
    re.IGNORECASE,
)


def read_secrets(names: Iterable[str]) -> dict[str, str]:
    """Return the named variables. No message quotes what may be a value."""
    flag = setting('env')
    for name in names:
        if not re.fullmatch(r'[A-Za-z_]\w*', name, re.ASCII):
            raise JobError(f'{flag} takes only the name of an environment variable, such as API_KEY. Export its value.')
        if _SET_BY_APIFY.fullmatch(name):
            raise JobError(f'Apify sets the variables that begin with APIFY_ or ACTOR_: drop {name} from {flag}.')
        if not os.environ.get(name):
            raise JobError(f'{flag} names {name}, which is not set, or is empty. Export it first.')
    return {name: os.environ[name] for name in sorted(names)}


def texts_to_mask(secrets: Mapping[str, str]) -> tuple[str, ...]:
    lines = [line.strip() for value in secrets.values() for line in value.splitlines()]
    return tuple(secret_texts([*secrets.values(), *lines]))


def variables_left_behind(modules: Iterable[bytes], secrets: Mapping[str, str]) -> list[str]:
    """Return the variables that the modules read by a literal name, and that are set here but not on Apify."""
    read = {name.decode() for code in modules for name in _READ_IN_CODE.findall(code)}
    return sorted(read & (os.environ.keys() - variables_as_on_apify(secrets).keys()))


def variables_as_on_apify(secrets: Mapping[str, str]) -> dict[str, str]:
    """Return an environment with the named variables, and otherwise only what this machine's Python may need."""
    return {name: value for name, value in os.environ.items() if _FOR_PYTHON.fullmatch(name)} | dict(secrets)
