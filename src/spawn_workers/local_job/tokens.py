"""Where Apify's API is, and the user's token for it."""

import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from ..apify_api.bodies import parse_object
from ..environment import api_link_headers
from ..errors import JobError
from ..runner.secrets import environment_secrets
from ..settings import Settings

HOW_TO_LOG_IN = 'set APIFY_TOKEN, or run `apify login`'


def link_headers(other_token: str | None) -> Callable[[str], dict[str, str]]:
    """Return a function that gives a link its headers. The token is looked up only for a link to the API."""

    def headers(link: str) -> dict[str, str]:
        return api_link_headers(api_token(other_token), api_url())(link) if link.startswith(api_url()) else {}

    return headers


def api_url() -> str:
    return os.environ.get('APIFY_API_BASE_URL', 'https://api.apify.com')


def api_token(other_token: str | None) -> str | None:
    """Return the token for a call to Apify: the job's own, else APIFY_TOKEN, else that of `apify login`."""
    return other_token or _environment_token() or _login_token()


def _environment_token() -> str:
    return os.environ.get('APIFY_TOKEN', '').strip()


def secrets_of(settings: Settings) -> list[str]:
    """Return what must reach no log or report, the longest first. A worker here gets the user's environment."""
    given = filter(None, [_environment_token(), os.environ.get('APIFY_PROXY_PASSWORD'), *settings.secrets])
    return sorted({*given, *environment_secrets()}, key=len, reverse=True)


def _login_token() -> str | None:
    """Return the token that apify-cli has stored. The two environment variables are apify-cli's own."""
    path = Path.home() / '.apify' / os.environ.get('__APIFY_INTERNAL_TEST_AUTH_PATH__', '') / 'auth.json'
    path = Path(os.path.normpath(path))
    login = parse_object(path.read_bytes()) if path.is_file() else {}
    if login.get('secretsBackend') == 'keyring' and os.environ.get('APIFY_DISABLE_KEYRING') != '1':
        return _keyring_token()
    return token if isinstance(token := login.get('token'), str) and token else None


def _keyring_token() -> str:
    """Ask apify-cli. Python's `keyring` names its entries otherwise on Windows, and cannot read Linux's kernel keys."""
    if program := shutil.which('apify'):
        variables = os.environ | {'APIFY_CLI_DISABLE_TELEMETRY': '1', 'APIFY_CLI_SKIP_UPDATE_CHECK': '1'}
        command = [program, 'auth', 'token']
        done = subprocess.run(command, env=variables, stdin=subprocess.DEVNULL, capture_output=True, check=False)  # noqa: S603
        if not done.returncode and len(words := done.stdout.split()) == 1:
            return words[0].decode(errors='replace')
    cause = '`apify auth token` did not give it' if program else '`apify`, which reads it, is not on PATH'
    raise JobError(f"The token of `apify login` is in the system's keyring, and {cause}: {HOW_TO_LOG_IN} again.")
