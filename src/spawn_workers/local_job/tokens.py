"""Where Apify's API is, and the user's token for it."""

import os
from collections.abc import Callable

from ..environment import api_link_headers
from ..settings import Settings


def link_headers(settings: Settings) -> Callable[[str], dict[str, str]]:
    return api_link_headers(api_token(settings), api_url())


def api_url() -> str:
    return os.environ.get('APIFY_API_BASE_URL', 'https://api.apify.com')


def api_token(settings: Settings) -> str | None:
    return settings.other_token or os.environ.get('APIFY_TOKEN', '').strip() or None


def secrets_of(settings: Settings) -> list[str]:
    """Return what must reach no log or report of a function, which gets the user's environment."""
    return list(filter(None, [api_token(settings), os.environ.get('APIFY_PROXY_PASSWORD')]))
