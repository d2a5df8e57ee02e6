"""Turns the input of Apify's proxy editor into the addresses that `context.proxy_url` gives."""

import json
import logging
import os
import random
import re
from base64 import b64encode
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from ..errors import JobError
from ..runner.context import SESSION
from .api import Api

FIELD = 'proxyConfiguration'
CHECK_SECS = 10
_OWN_PROXY = re.compile(r'(?:https?|socks[45][ah]?)://(?:[^\s/?#\[\]]*@)?(?:[\w.-]+|\[[\da-fA-F:]+\])(?::\d+)?/?')

logger = logging.getLogger(__name__)


def proxy_addresses(given: Any) -> list[str]:
    """Return the proxies that the input asks for. Each run has the user's own in another order."""
    if not isinstance(given, dict):
        raise JobError(f'{FIELD} must be an object, such as {{"useApifyProxy": true}}.')
    if given.get('useApifyProxy'):
        host = os.environ.get('APIFY_PROXY_HOSTNAME') or 'proxy.apify.com'
        address = (
            f'http://{_username(given)}:{quote(_password(), "")}@{host}:{os.environ.get("APIFY_PROXY_PORT") or 8000}'
        )
        _check_access(address)
        return [address]
    own = given.get('proxyUrls') or []
    if not (isinstance(own, list) and all(isinstance(each, str) and _OWN_PROXY.fullmatch(each) for each in own)):
        raise JobError(
            f'{FIELD}.proxyUrls must list addresses of the form http://USER:PASSWORD@HOST:PORT, URL-encoded.'
        )
    return random.sample(own, len(own))


def _username(given: dict[str, Any]) -> str:
    groups = given.get('apifyProxyGroups') or []
    country, subdivision = given.get('apifyProxyCountry') or '', given.get('apifyProxySubdivision')
    if not (isinstance(groups, list) and all(re.fullmatch(r'[\w.~]+', str(each)) for each in groups)):
        raise JobError(f'{FIELD}.apifyProxyGroups must be a list of names, such as ["RESIDENTIAL"].')
    location = f'{country}_{subdivision}' if subdivision else str(country)
    if location and not re.fullmatch('[A-Z]{2}(_[A-Z0-9]{1,3})?', location):
        raise JobError(
            f'{FIELD}.apifyProxyCountry must be a code such as "US", and apifyProxySubdivision such as "CA".'
        )
    parts = {'groups': '+'.join(map(str, groups)), 'session': SESSION, 'country': location}
    return ','.join(f'{name}-{value}' for name, value in parts.items() if value)


def _password() -> str:
    password = os.environ.get('APIFY_PROXY_PASSWORD')
    if not password and os.environ.get('APIFY_TOKEN'):
        password = (Api().user().get('proxy') or {}).get('password')
    if not password:
        raise JobError(f'{FIELD} asks for Apify Proxy. Run `apify login`, or set APIFY_PROXY_PASSWORD.')
    return password


def _check_access(address: str) -> None:
    """Ask the proxy whether this account may use it, since otherwise every item would fail with status 407."""
    proxy = urlsplit(address.replace(SESSION, 'check'))
    login = b64encode(unquote(f'{proxy.username}:{proxy.password}').encode()).decode()
    status_url = os.environ.get('APIFY_PROXY_STATUS_URL') or 'http://proxy.apify.com'
    try:
        with closing(HTTPConnection(proxy.netloc.rpartition('@')[2], timeout=CHECK_SECS)) as connection:
            connection.request('GET', f'{status_url}/?format=json', headers={'Proxy-Authorization': f'Basic {login}'})
            status = json.load(connection.getresponse())
    except (OSError, HTTPException, ValueError):
        logger.warning('Apify Proxy did not say whether this account may use it. If not, items fail with status 407.')
        return
    if not status.get('connected'):
        raise JobError(f'Apify Proxy cannot be used: {status.get("connectionError")} Correct {FIELD}.')
