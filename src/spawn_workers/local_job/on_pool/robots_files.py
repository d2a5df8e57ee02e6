"""Fetches and parses robots.txt files for the pool."""

import math
import queue
import threading
from contextlib import suppress

import impit
from protego import Protego

from ...pool.scheduling.robots import Rules
from ...runner.errors import Error, error_of
from ...sources.urls import join

USER_AGENT = 'spawn-workers'
BYTES_MAX = 512_000
"""RFC 9309 asks that 500 KiB are read, and that five redirects are followed."""
REDIRECTS_MAX = 5
TIMEOUT_SECS = 30
THREADS_MAX = 32


class StatusError(Exception):
    """An answer that says neither what the rules are, nor that there are none."""

    def __init__(self, response: impit.Response) -> None:
        super().__init__(f'status {response.status_code}')
        self.response = response


class HttpRobotsFiles:
    """Implements `RobotsFiles`. Its threads are daemons, so that a silent host does not hold up the job's end."""

    def __init__(self, user_agent: str | None) -> None:
        self._user_agent = user_agent or USER_AGENT
        self._wanted, self._answers = queue.SimpleQueue[str | None](), queue.SimpleQueue[tuple[str, str | Error]]()
        self._threads = 0

    def fetch(self, origin: str) -> None:
        self._wanted.put(origin)
        if self._threads < THREADS_MAX:
            self._threads += 1
            threading.Thread(target=self._work, daemon=True).start()

    def fetched(self) -> list[tuple[str, str | Error]]:
        return [self._answers.get() for _ in range(self._answers.qsize())]

    def parse(self, text: str) -> Rules:
        rules, name = Protego.parse(text), self._user_agent
        delay_secs = rules.crawl_delay(name) or 0
        return Rules(lambda url: rules.can_fetch(join(url, url), name), delay_secs if 0 < delay_secs < math.inf else 0)

    def close(self) -> None:
        with suppress(queue.Empty):
            while True:
                self._wanted.get_nowait()
        for _ in range(self._threads):
            self._wanted.put(None)

    def _work(self) -> None:
        headers = {'User-Agent': self._user_agent}
        client = impit.Client(headers=headers, timeout=TIMEOUT_SECS, follow_redirects=True, max_redirects=REDIRECTS_MAX)
        while origin := self._wanted.get():
            self._answers.put((origin, _answer(client, origin)))


def _answer(client: impit.Client, origin: str) -> str | Error:
    try:
        return _download(client, f'{origin}/robots.txt')
    except impit.TooManyRedirects:
        return ''
    except Exception as exception:  # noqa: BLE001 - the pool waits for an answer, whatever has happened
        error = error_of(exception)
        how = f'status {error.http_status}' if error.http_status else error.type
        return Error('network', f'its robots.txt could not be read: {how}', error.type, retry_after=error.retry_after)


def _download(client: impit.Client, url: str) -> str:
    body = bytearray()
    with client.stream('GET', url) as response:
        if response.status_code == 429 or response.status_code >= 500:
            raise StatusError(response)
        for chunk in response.iter_bytes() if response.status_code < 300 else ():
            body += chunk
            if len(body) > BYTES_MAX:
                body = body[:BYTES_MAX].rpartition(b'\n')[0]
                break
    return body.decode('utf-8-sig', errors='replace')
