"""Request queues, which every Crawlee crawler opens."""

import base64
import hashlib
import json
import re
import sqlite3
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from ...errors import JobError
from ..protocol import (
    CALLER,
    ApiError,
    Json,
    invalid,
    json_body,
    not_found,
    query_flag,
    query_integer,
    query_list,
    reply,
    timestamp,
)
from .base import StorageCollection
from .database import Databases, Storage, transaction
from .file_copies import FileCopies

_DEFAULT_LIMIT = 100
_LOCK_SECS_MAX = 48 * 3600
_STATS = ('readCount', 'writeCount', 'deleteCount', 'headItemReadCount')
_UNLOCK = "UPDATE requests SET locked_until = '', lock_run_id = NULL"


class RequestQueues(StorageCollection):
    """All request queues. A lock hides a request from its queue's head until the lock expires or its run ends."""

    kind = 'request-queues'
    noun = 'Request queue'
    table = 'requests'
    run_field = 'defaultRequestQueueId'

    def __init__(self, databases: Databases, copies: FileCopies, secret: str) -> None:
        super().__init__(databases, copies, secret)
        self._last_position = 0
        self._stats: Counter[tuple[str, str]] = Counter()
        """The counters since the emulator started, by queue id and counter name."""

    def release_locks(self, run_id: str) -> None:
        """Free what a run had locked. If the shared database cannot be written to now, its locks expire instead."""
        with suppress(sqlite3.OperationalError, JobError):
            for db in self._databases.existing():
                if db.execute('SELECT 1 FROM requests WHERE lock_run_id = ? LIMIT 1', (run_id,)).fetchall():
                    with transaction(db):
                        db.execute(f'{_UNLOCK} WHERE lock_run_id = ?', (run_id,))

    def _content_routes(self) -> list[tuple[str, str, Handler]]:
        return [
            ('GET', '/head', self._get_head),
            ('POST', '/head/lock', self._lock_head),
            ('GET', '/requests', self._list_requests),
            ('POST', '/requests', self._add),
            ('POST', '/requests/batch', self._add_batch),
            ('DELETE', '/requests/batch', self._delete_batch),
            ('POST', '/requests/unlock', self._unlock_all),
            ('GET', '/requests/{request}', self._get_request),
            ('PUT', '/requests/{request}', self._update),
            ('DELETE', '/requests/{request}', self._delete_request),
            ('PUT', '/requests/{request}/lock', self._prolong_lock),
            ('DELETE', '/requests/{request}/lock', self._unlock),
        ]

    def _details(self, storage: Storage) -> Json:
        return {
            'totalRequestCount': storage.total_count,
            'handledRequestCount': storage.handled_count,
            'pendingRequestCount': storage.total_count - storage.handled_count,
            'hadMultipleClients': bool(storage.had_multiple_clients),
            'stats': {name: self._stats[storage.id, name] for name in _STATS},
        }

    @contextmanager
    def _using(self, request: web.Request) -> Iterator[Storage]:
        """Yield the queue in a transaction, and record its client. A call without a key counts as a new client."""
        key = request.query.get('clientKey', '')
        with self.editing(self._reference(request)) as queue:
            if queue.had_multiple_clients or (key and key == queue.client_key):
                yield queue
            else:
                queue.db.execute(
                    'UPDATE storages SET had_multiple_clients = client_key IS NOT NULL, client_key = ? WHERE id = ?',
                    (key, queue.id),
                )
                yield self.find(queue.id)

    async def _add(self, request: web.Request) -> web.Response:
        entry = await json_body(request)
        with self._using(request) as queue:
            return reply(self._store(request, queue, entry, replace=False), status=201)

    async def _add_batch(self, request: web.Request) -> web.Response:
        entries = await json_body(request, list)
        with self._using(request) as queue:
            added = [self._store(request, queue, entry, replace=False) for entry in entries]
        return reply({'processedRequests': added, 'unprocessedRequests': []}, status=201)

    async def _update(self, request: web.Request) -> web.Response:
        entry = await json_body(request)
        with self._using(request) as queue:
            return reply(self._store(request, queue, entry, replace=True))

    def _store(self, request: web.Request, queue: Storage, entry: Any, *, replace: bool) -> Json:
        """Add a request, unlocked, at the back or the front. One that exists is changed only with `replace`."""
        if not isinstance(entry, dict) or not all(isinstance(entry.get(key), str) for key in ('url', 'uniqueKey')):
            raise invalid('A request needs a "url" and a "uniqueKey".')
        request_id = _request_id(entry['uniqueKey'])
        self._stats[queue.id, 'writeCount'] += 1
        old = _select(queue, request_id)
        was_handled = bool(old and old['handled'])
        if replace or not old:
            stored = {
                'method': 'GET',
                'retryCount': 0,
                **entry,
                'headers': entry.get('headers') or {},
                'id': request_id,
            }
            handled = bool(entry.get('handledAt'))
            queue.db.execute(
                'INSERT OR REPLACE INTO requests (storage_id, id, position, handled, json) VALUES (?, ?, ?, ?, ?)',
                (queue.id, request_id, self._next_position(request), handled, json.dumps(stored)),
            )
            queue.touch(total=0 if old else 1, handled=handled - was_handled)
        return {
            'requestId': request_id,
            'uniqueKey': entry['uniqueKey'],
            'wasAlreadyPresent': bool(old),
            'wasAlreadyHandled': was_handled,
        }

    def _next_position(self, request: web.Request) -> int:
        """Return a position from the clock, which keeps the order across jobs."""
        self._last_position = max(self._last_position + 1, time.time_ns())
        return self._last_position * (-1 if query_flag(request, 'forefront') else 1)

    async def _get_request(self, request: web.Request) -> web.Response:
        queue = self._requested_storage(request)
        self._stats[queue.id, 'readCount'] += 1
        return reply(json.loads(_requested_row(request, queue)['json']))

    async def _delete_request(self, request: web.Request) -> web.Response:
        with self._using(request) as queue:
            self._remove(queue, _requested_row(request, queue))
        return web.Response(status=204)

    async def _delete_batch(self, request: web.Request) -> web.Response:
        entries = await json_body(request, list)
        if not all(isinstance(e, dict) and isinstance(e.get('id') or e.get('uniqueKey'), str) for e in entries):
            raise invalid('A request to delete needs an "id" or a "uniqueKey".')
        with self._using(request) as queue:
            for entry in entries:
                if row := _select(queue, entry.get('id') or _request_id(entry['uniqueKey'])):
                    self._remove(queue, row)
        return reply({'processedRequests': entries, 'unprocessedRequests': []})

    def _remove(self, queue: Storage, row: sqlite3.Row) -> None:
        queue.db.execute('DELETE FROM requests WHERE storage_id = ? AND id = ?', (queue.id, row['id']))
        queue.touch(total=-1, handled=-row['handled'])
        self._stats[queue.id, 'deleteCount'] += 1

    async def _list_requests(self, request: web.Request) -> web.Response:
        queue, states = self._requested_storage(request), set(query_list(request, 'filter'))
        if states - {'pending', 'locked'}:
            raise invalid('"filter" may name "pending" and "locked".')
        limit = query_integer(request, 'limit') or _DEFAULT_LIMIT
        after = request.query.get('cursor') or request.query.get('exclusiveStartId', '')
        rows = queue.db.execute(
            'SELECT id, json FROM requests WHERE storage_id = ? AND id > ? '
            'AND (? OR handled = 0 AND CASE WHEN locked_until > ? THEN ? ELSE ? END) ORDER BY id LIMIT ?',
            (queue.id, after, not states, timestamp(), 'locked' in states, 'pending' in states, limit + 1),
        ).fetchall()
        self._stats[queue.id, 'readCount'] += len(rows[:limit])
        cursor = rows[limit - 1]['id'] if len(rows) > limit else None
        return reply({'items': [json.loads(row['json']) for row in rows[:limit]], 'limit': limit, 'nextCursor': cursor})

    async def _get_head(self, request: web.Request) -> web.Response:
        with self._using(request) as queue:
            head = _head(request, queue)
        self._stats[queue.id, 'headItemReadCount'] += len(head['items'])
        return reply(head)

    async def _lock_head(self, request: web.Request) -> web.Response:
        until = _lock_expiry(request)
        with self._using(request) as queue:
            head = _head(request, queue)
            for item in head['items']:
                self._lock(request, queue, item['id'], until)
                item['lockExpiresAt'] = until
            locked = queue.db.execute(
                'SELECT 1 FROM requests WHERE storage_id = ? AND handled = 0 AND locked_until > ? LIMIT 1',
                (queue.id, timestamp()),
            ).fetchall()
        return reply({**head, 'lockSecs': query_integer(request, 'lockSecs'), 'queueHasLockedRequests': bool(locked)})

    def _lock(self, request: web.Request, queue: Storage, request_id: str, until: str) -> None:
        queue.db.execute(
            'UPDATE requests SET locked_until = ?, lock_client = ?, lock_run_id = ? WHERE storage_id = ? AND id = ?',
            (until, request.query.get('clientKey'), request[CALLER], queue.id, request_id),
        )
        self._stats[queue.id, 'writeCount'] += 1

    async def _prolong_lock(self, request: web.Request) -> web.Response:
        until = _lock_expiry(request)
        with self._using(request) as queue:
            self._lock(request, queue, _lockable_row(request, queue)['id'], until)
        return reply({'lockExpiresAt': until})

    async def _unlock(self, request: web.Request) -> web.Response:
        with self._using(request) as queue:
            queue.db.execute(
                f'{_UNLOCK}, position = ? WHERE storage_id = ? AND id = ?',
                (self._next_position(request), queue.id, _lockable_row(request, queue)['id']),
            )
        return web.Response(status=204)

    async def _unlock_all(self, request: web.Request) -> web.Response:
        with self._using(request) as queue:
            unlocked = queue.db.execute(
                f'{_UNLOCK} WHERE storage_id = ? AND handled = 0 AND locked_until > ? '
                'AND (lock_client IS ? OR lock_run_id = ?)',
                (queue.id, timestamp(), request.query.get('clientKey'), request[CALLER]),
            )
        return reply({'unlockedCount': unlocked.rowcount})


def _request_id(unique_key: str) -> str:
    """Return the id that Apify would give. The Python SDK computes the same id itself, and relies on it."""
    digest = hashlib.sha256(unique_key.encode(errors='replace')).digest()
    return re.sub('[+/=]', '', base64.b64encode(digest).decode())[:15]


def _select(queue: Storage, request_id: str) -> sqlite3.Row | None:
    found = queue.db.execute('SELECT * FROM requests WHERE storage_id = ? AND id = ?', (queue.id, request_id))
    row: sqlite3.Row | None = found.fetchone()
    return row


def _requested_row(request: web.Request, queue: Storage) -> sqlite3.Row:
    if row := _select(queue, request.match_info['request']):
        return row
    raise not_found('Request')


def _lockable_row(request: web.Request, queue: Storage) -> sqlite3.Row:
    row = _requested_row(request, queue)
    if row['locked_until'] > timestamp() and row['lock_client'] != request.query.get('clientKey'):
        raise ApiError(403, 'insufficient-permissions', 'Another client has locked the request.')
    return row


def _head(request: web.Request, queue: Storage) -> Json:
    """Return the first requests that are neither handled nor locked."""
    limit = query_integer(request, 'limit') or _DEFAULT_LIMIT
    rows = queue.db.execute(
        'SELECT json FROM requests WHERE storage_id = ? AND handled = 0 AND locked_until <= ? '
        'ORDER BY position LIMIT ?',
        (queue.id, timestamp(), limit),
    )
    entries = (json.loads(text) for (text,) in rows)
    return {
        'limit': limit,
        'queueModifiedAt': queue.modified_at,
        'hadMultipleClients': bool(queue.had_multiple_clients),
        'items': [{key: e[key] for key in ('id', 'uniqueKey', 'url', 'method', 'retryCount')} for e in entries],
    }


def _lock_expiry(request: web.Request) -> str:
    return timestamp(datetime.now(UTC) + timedelta(seconds=min(query_integer(request, 'lockSecs'), _LOCK_SECS_MAX)))
