"""Reads the items that a standalone run's input lists, or links to."""

import json
import re
from collections.abc import Iterator
from http.client import HTTPException
from typing import Any

from ...errors import JobError
from ...runner.host_names import host_of

Request = dict[str, Any]
"""`url`, which a plain item has its text in, and any of `REQUEST_KEYS`."""

REQUEST_KEYS = {'method': str, 'payload': str, 'headers': dict, 'userData': dict, 'uniqueKey': str}
DOWNLOAD_SECS = 120
_URL = re.compile(r'https?://[^\s/?#]\S*', re.IGNORECASE)
_URL_IN_TABLE = re.compile(r'(?<=")https?://[^"]+(?=")|https?://[^,;\t"]+', re.IGNORECASE)


def is_url(text: str) -> bool:
    return bool(_URL.match(text))


def request_of(url: str, fields: dict[str, Any]) -> Request:
    """Return a request with those of the fields that belong to one."""
    request = {'url': url} | {key: fields[key] for key in REQUEST_KEYS if fields.get(key) not in (None, '', {})}
    for key in ('payload', 'uniqueKey'):
        if not isinstance(request.get(key, ''), str):
            request[key] = json.dumps(request[key], ensure_ascii=False)
    if (method := str(request.pop('method', 'GET')).upper()) != 'GET':
        request['method'] = method
    return request


def start_items(entries: list[Any], texts: list[Any]) -> Iterator[Request]:
    """Yield `startUrls` and then `startItems`. An entry that cannot be used is refused, and never left out."""
    for number, entry in enumerate(entries, 1):
        where, fields = f'Entry {number} of startUrls', entry if isinstance(entry, dict) else {'url': entry}
        if not is_url(url := str(fields.get('requestsFromUrl') or fields.get('url')).strip()):
            raise JobError(f'{where} has no URL that begins with http:// or https://. Put other text in startItems.')
        request = request_of(url, fields)
        for key, kind in REQUEST_KEYS.items():
            if not isinstance(request.get(key, kind()), kind):
                raise JobError(f'{where}: {key} must be a JSON object, such as {{"name": "value"}}.')
        if fields.get('requestsFromUrl'):
            request.pop('uniqueKey', None)
            where = f'The list on {host_of(url)} in entry {number} of startUrls'
            yield from (request | {'url': each} for each in _urls_in(_download(url, where), where))
        else:
            yield request
    yield from ({'url': str(text)} for text in texts if str(text).strip())


def _download(url: str, where: str) -> str:
    """Return a list's text. No error quotes its link, which may be a secret."""
    from urllib.error import HTTPError  # noqa: PLC0415 - both are slow to import
    from urllib.request import Request, urlopen  # noqa: PLC0415

    try:
        with urlopen(Request(url, headers={'User-Agent': 'spawn-workers'}), timeout=DOWNLOAD_SECS) as reply:  # noqa: S310
            return str(reply.read().decode('utf-8-sig'))
    except UnicodeDecodeError:
        raise JobError(f'{where} is not text in UTF-8. Save it as such.') from None
    except (OSError, HTTPException, ValueError) as error:
        cause = f'status {error.code}' if isinstance(error, HTTPError) else type(error).__name__
        raise JobError(f'{where} cannot be downloaded ({cause}). Give a direct link that is public.') from None


def _urls_in(text: str, where: str) -> list[str]:
    """Return the URLs in lines, or in the cells of a table. A comma ends a URL only if every line has one."""
    lines = {number: line.strip() for number, line in enumerate(text.splitlines(), 1) if re.match(r'\s*[^\s#]', line)}
    if text.lstrip().startswith('<'):
        raise JobError(f'{where} is a web page or a sitemap. Link a text or CSV file, or run a spawn-workers job.')
    is_table, urls = any(all(sign in line for line in lines.values()) for sign in ',;\t'), []
    for index, (number, line) in enumerate(lines.items()):
        found = [line] if not is_table and _URL.fullmatch(line) else _URL_IN_TABLE.findall(line)
        is_header = not index and '.' not in line
        if not (found or is_header):
            raise JobError(f'{where} has no URL with http:// or https:// on line {number}. Correct or remove it.')
        urls += [each for cell in found for each in re.split(r'\s+(?=https?://)', cell.strip())]
    if not urls:
        raise JobError(f'{where} has no URLs. Give a file with one on each line.')
    return [url.replace(' ', '%20') for url in urls]
