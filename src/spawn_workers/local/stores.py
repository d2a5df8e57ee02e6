"""Key-value stores."""

import re

from aiohttp import web

from .storages import Storages
from .wire import ApiError, integer, not_found, reply

_KEY = re.compile(r"[a-zA-Z0-9!_.'()-]{1,256}")
_KEYS_PER_PAGE = 1000


class KeyValueStores(Storages):
    """A record comes back with the bytes and the content type that it was given."""

    kind = 'key-value-stores'
    noun = 'Key-value store'

    def routes(self) -> list[web.RouteDef]:
        record = self._path('/records/{key}')
        return [
            *super().routes(),
            web.get(self._path('/keys'), self._list_keys),
            web.get(record, self._get_record),
            web.put(record, self._put_record),
            web.delete(record, self._delete_record),
        ]

    def write(self, store_id: str, key: str, value: bytes, content_type: str) -> None:
        """Set a record within the caller's transaction."""
        self._db.execute('INSERT OR REPLACE INTO records VALUES (?, ?, ?, ?)', (store_id, key, content_type, value))
        self._touch(store_id)

    async def _get_record(self, request: web.Request) -> web.Response:
        record = self._db.execute(
            'SELECT content_type, value FROM records WHERE storage_id = ? AND key = ?',
            (self._target(request)['id'], request.match_info['key']),
        ).fetchone()
        if not record:
            raise not_found('Record')
        return web.Response(body=record['value'], headers={'Content-Type': record['content_type']})

    async def _put_record(self, request: web.Request) -> web.Response:
        key, value = request.match_info['key'], await request.read()
        if not _KEY.fullmatch(key):
            raise ApiError(400, 'invalid-record-key', "A key has 1 to 256 letters, digits and characters of !-_.'()")
        content_type = request.headers.get('Content-Type', 'application/octet-stream')
        with self._db:
            self.write(self._target(request)['id'], key, value, content_type)
        return web.json_response({}, status=201)

    async def _delete_record(self, request: web.Request) -> web.Response:
        store_id = self._target(request)['id']
        with self._db:
            self._db.execute(
                'DELETE FROM records WHERE storage_id = ? AND key = ?', (store_id, request.match_info['key'])
            )
            self._touch(store_id)
        return web.Response(status=204)

    async def _list_keys(self, request: web.Request) -> web.Response:
        after = request.query.get('exclusiveStartKey')
        limit = min(integer(request, 'limit') or _KEYS_PER_PAGE, _KEYS_PER_PAGE)
        found = self._db.execute(
            'SELECT key, length(value) FROM records WHERE storage_id = ? AND key > ? AND instr(key, ?) = 1 '
            'ORDER BY key LIMIT ?',
            (self._target(request)['id'], after or '', request.query.get('prefix', ''), limit + 1),
        ).fetchall()
        items = [
            {'key': key, 'size': size, 'recordPublicUrl': str(request.url.parent / 'records' / key)}
            for key, size in found[:limit]
        ]
        is_truncated = len(found) > limit
        return reply(
            {
                'items': items,
                'count': len(items),
                'limit': limit,
                'exclusiveStartKey': after,
                'isTruncated': is_truncated,
                'nextExclusiveStartKey': items[-1]['key'] if is_truncated else None,
            }
        )
