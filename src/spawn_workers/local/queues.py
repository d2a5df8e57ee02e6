"""Request queues, which every Crawlee crawler opens."""

import base64
import hashlib
import itertools
import json
import re
import sqlite3
import time
from datetime import UTC, datetime, timedelta
from typing import Any

from aiohttp import web

from .storages import Storages
from .wire import CALLER, ApiError, Json, flag, integer, invalid, json_body, not_found, reply, timestamp

_DEFAULT_LIMIT = 100
_LOCK_SECS_MAX = 48 * 3600


class RequestQueues(Storages):
    """Requests wait in order of `position`. A lock hides one from other lockers until it expires or its run ends."""

    kind = 'request-queues'
    noun = 'Request queue'

    def __init__(self, db: sqlite3.Connection) -> None:
        super().__init__(db)
        self._positions = itertools.count(time.time_ns())  # Keeps rising when the state is reopened.

    def routes(self) -> list[web.RouteDef]:
        one = self._path('/requests/{request}')
        return [
            *super().routes(),
            web.get(self._path('/head'), self._head),
            web.post(self._path('/head/lock'), self._lock_head),
            web.get(self._path('/requests'), self._list),
            web.post(self._path('/requests'), self._add),
            web.post(self._path('/requests/batch'), self._add_batch),
            web.post(self._path('/requests/unlock'), self._unlock_all),
            web.get(one, self._get_request),
            web.put(one, self._update),
            web.delete(one, self._delete_request),
            web.put(f'{one}/lock', self._prolong_lock),
            web.delete(f'{one}/lock', self._unlock),
        ]

    def release_locks(self, run_id: str) -> None:
        """Free what a run had locked, within the caller's transaction."""
        self._db.execute("UPDATE requests SET locked_until = '', lock_run_id = NULL WHERE lock_run_id = ?", (run_id,))

    def _counts(self, storage: sqlite3.Row) -> Json:
        return {
            'totalRequestCount': storage['total_count'],
            'handledRequestCount': storage['handled_count'],
            'pendingRequestCount': storage['total_count'] - storage['handled_count'],
            'hadMultipleClients': _may_be_shared(storage),
        }

    async def _add(self, request: web.Request) -> web.Response:
        entry = await json_body(request)
        with self._db:
            return reply(self._store(request, self._target(request)['id'], entry, replace=False), status=201)

    async def _add_batch(self, request: web.Request) -> web.Response:
        entries = await json_body(request, list)
        queue_id = self._target(request)['id']
        with self._db:
            added = [self._store(request, queue_id, entry, replace=False) for entry in entries]
        return reply({'processedRequests': added, 'unprocessedRequests': []}, status=201)

    async def _update(self, request: web.Request) -> web.Response:
        entry = await json_body(request)
        with self._db:
            return reply(self._store(request, self._target(request)['id'], entry, replace=True))

    def _store(self, request: web.Request, queue_id: str, entry: Any, *, replace: bool) -> Json:
        """Put a request, unlocked, at the back or the front. One that is there already stays unless `replace`."""
        if not isinstance(entry, dict) or not all(isinstance(entry.get(key), str) for key in ('url', 'uniqueKey')):
            raise invalid('A request needs a "url" and a "uniqueKey".')
        request_id = _request_id(entry['uniqueKey'])
        old = self._select(queue_id, request_id)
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
            self._db.execute(
                'INSERT OR REPLACE INTO requests (storage_id, id, position, handled, json) VALUES (?, ?, ?, ?, ?)',
                (queue_id, request_id, self._next_position(request), handled, json.dumps(stored)),
            )
            self._touch(queue_id, total=0 if old else 1, handled=handled - was_handled)
        return {
            'requestId': request_id,
            'uniqueKey': entry['uniqueKey'],
            'wasAlreadyPresent': bool(old),
            'wasAlreadyHandled': was_handled,
        }

    def _next_position(self, request: web.Request) -> int:
        return next(self._positions) * (-1 if flag(request, 'forefront') else 1)

    def _select(self, queue_id: str, request_id: str) -> sqlite3.Row | None:
        found = self._db.execute('SELECT * FROM requests WHERE storage_id = ? AND id = ?', (queue_id, request_id))
        row: sqlite3.Row | None = found.fetchone()
        return row

    def _target_request(self, request: web.Request) -> sqlite3.Row:
        if row := self._select(self._target(request)['id'], request.match_info['request']):
            return row
        raise not_found('Request')

    async def _get_request(self, request: web.Request) -> web.Response:
        return reply(json.loads(self._target_request(request)['json']))

    async def _delete_request(self, request: web.Request) -> web.Response:
        row = self._target_request(request)
        with self._db:
            self._db.execute('DELETE FROM requests WHERE storage_id = ? AND id = ?', (row['storage_id'], row['id']))
            self._touch(row['storage_id'], total=-1, handled=-row['handled'])
        return web.Response(status=204)

    async def _list(self, request: web.Request) -> web.Response:
        limit = integer(request, 'limit') or _DEFAULT_LIMIT
        after = request.query.get('cursor') or request.query.get('exclusiveStartId', '')
        rows = self._db.execute(
            'SELECT id, json FROM requests WHERE storage_id = ? AND id > ? ORDER BY id LIMIT ?',
            (self._target(request)['id'], after, limit),
        ).fetchall()
        cursor = rows[-1]['id'] if len(rows) == limit else None
        return reply({'items': [json.loads(row['json']) for row in rows], 'limit': limit, 'nextCursor': cursor})

    async def _head(self, request: web.Request) -> web.Response:
        return reply(self._first_pending(request, self._target(request), with_locked=True))

    async def _lock_head(self, request: web.Request) -> web.Response:
        queue, until = self._target(request), _lock_expiry(request)
        head = self._first_pending(request, queue, with_locked=False)
        with self._db:
            for item in head['items']:
                self._lock(request, queue['id'], item['id'], until)
                item['lockExpiresAt'] = until
        locked = self._db.execute(
            'SELECT 1 FROM requests WHERE storage_id = ? AND handled = 0 AND locked_until > ? LIMIT 1',
            (queue['id'], timestamp()),
        ).fetchall()
        return reply({**head, 'lockSecs': integer(request, 'lockSecs'), 'queueHasLockedRequests': bool(locked)})

    def _first_pending(self, request: web.Request, queue: sqlite3.Row, *, with_locked: bool) -> Json:
        limit = integer(request, 'limit') or _DEFAULT_LIMIT
        rows = self._db.execute(
            'SELECT json FROM requests WHERE storage_id = ? AND handled = 0 AND (? OR locked_until <= ?) '
            'ORDER BY position LIMIT ?',
            (queue['id'], with_locked, timestamp(), limit),
        )
        entries = (json.loads(text) for (text,) in rows)
        return {
            'limit': limit,
            'queueModifiedAt': queue['modified_at'],
            'hadMultipleClients': _may_be_shared(queue),
            'items': [{key: e[key] for key in ('id', 'uniqueKey', 'url', 'method', 'retryCount')} for e in entries],
        }

    def _lock(self, request: web.Request, queue_id: str, request_id: str, until: str) -> None:
        self._db.execute(
            'UPDATE requests SET locked_until = ?, lock_client = ?, lock_run_id = ? WHERE storage_id = ? AND id = ?',
            (until, request.query.get('clientKey'), request[CALLER], queue_id, request_id),
        )

    def _lockable_request(self, request: web.Request) -> sqlite3.Row:
        row = self._target_request(request)
        if row['locked_until'] > timestamp() and row['lock_client'] != request.query.get('clientKey'):
            raise ApiError(403, 'insufficient-permissions', 'Another client has locked the request.')
        return row

    async def _prolong_lock(self, request: web.Request) -> web.Response:
        row, until = self._lockable_request(request), _lock_expiry(request)
        with self._db:
            self._lock(request, row['storage_id'], row['id'], until)
        return reply({'lockExpiresAt': until})

    async def _unlock(self, request: web.Request) -> web.Response:
        row = self._lockable_request(request)
        with self._db:
            self._db.execute(
                "UPDATE requests SET locked_until = '', lock_run_id = NULL, position = ? "
                'WHERE storage_id = ? AND id = ?',
                (self._next_position(request), row['storage_id'], row['id']),
            )
        return web.Response(status=204)

    async def _unlock_all(self, request: web.Request) -> web.Response:
        with self._db:
            unlocked = self._db.execute(
                "UPDATE requests SET locked_until = '', lock_run_id = NULL "
                'WHERE storage_id = ? AND handled = 0 AND locked_until > ? AND lock_client IS ?',
                (self._target(request)['id'], timestamp(), request.query.get('clientKey')),
            )
        return reply({'unlockedCount': unlocked.rowcount})


def _request_id(unique_key: str) -> str:
    """The id that Apify would give. The Python SDK works it out for itself, so no other will do."""
    digest = hashlib.sha256(unique_key.encode(errors='replace')).digest()
    return re.sub('[+/=]', '', base64.b64encode(digest).decode())[:15]


def _may_be_shared(queue: sqlite3.Row) -> bool:
    """Told that a queue has other clients, a crawler asks it whether work is left instead of trusting its own count."""
    return queue['name'] is not None


def _lock_expiry(request: web.Request) -> str:
    return timestamp(datetime.now(UTC) + timedelta(seconds=min(integer(request, 'lockSecs'), _LOCK_SECS_MAX)))
