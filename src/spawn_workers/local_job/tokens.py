"""Where Apify's API is, and the user's token for it."""

import os
from collections.abc import Callable

from ..environment import api_link_headers
from ..settings import Settings


def link_headers(other_token: str | None) -> Callable[[str], dict[str, str]]:
    return api_link_headers(api_token(other_token), api_url())


def api_url() -> str:
    return os.environ.get('APIFY_API_BASE_URL', 'https://api.apify.com')


def api_token(other_token: str | None) -> str | None:
    return other_token or os.environ.get('APIFY_TOKEN', '').strip() or None


def secrets_of(settings: Settings) -> list[str]:
    """Return what must reach no log or report of a function, which gets the user's environment."""
    return list(filter(None, [api_token(None), os.environ.get('APIFY_PROXY_PASSWORD'), *settings.secrets]))
