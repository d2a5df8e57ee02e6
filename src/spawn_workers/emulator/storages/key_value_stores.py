"""Key-value stores."""

import re
from collections.abc import Sequence
from functools import cached_property

from aiohttp import web
from aiohttp.typedefs import Handler

from ...apify_api.redaction import redactor
from ..protocol import CALLER, ApiError, Json, invalid, not_found, query_integer, reply
from . import signatures
from .base import StorageCollection
from .database import Storage

_KEY = re.compile(r"[a-zA-Z0-9!_.'()-]{1,256}")
_KEYS_PER_PAGE = 1000


class KeyValueStores(StorageCollection):
    """All key-value stores. A record is returned with exactly the bytes and the content type that were stored."""

    kind = 'key-value-stores'
    noun = 'Key-value store'
    table = 'records'
    run_field = 'defaultKeyValueStoreId'

    @cached_property
    def _unmasked(self) -> dict[tuple[str, str], bytes]:
        """The records that are masked on the disk, by store and key."""
        return {}

    def write(self, store: Storage, key: str, value: bytes, content_type: str) -> None:
        """Set a record within the caller's transaction."""
        store.db.execute('INSERT OR REPLACE INTO records VALUES (?, ?, ?, ?)', (store.id, key, content_type, value))
        self._unmasked.pop((store.id, key), None)
        store.touch()

    def write_input(self, store: Storage, value: bytes, content_type: str, secrets: Sequence[str]) -> None:
        """Set a run's `INPUT`. With secrets, the disk gets it masked, and the original stays in memory."""
        stored = redactor(*secrets)(value.decode(errors='replace')).encode() if secrets else value
        self.write(store, 'INPUT', stored, content_type)
        if secrets:
            self._unmasked[store.id, 'INPUT'] = value

    def _content_routes(self) -> list[tuple[str, str, Handler]]:
        return [
            ('GET', '/keys', self._list_keys),
            ('GET', '/records/{key}', self._get_record),
            ('HEAD', '/records/{key}', self._get_record),
            ('PUT', '/records/{key}', self._put_record),
            ('DELETE', '/records/{key}', self._delete_record),
        ]

    def _details(self, storage: Storage) -> Json:
        return {'urlSigningSecretKey': self._signing_key(storage)}

    def _copy_contents(self, storage: Storage) -> None:
        for record in storage.db.execute(
            'SELECT key, content_type, value FROM records WHERE storage_id = ?', [storage.id]
        ):
            self._copies.write_record(storage, *record)

    async def _get_record(self, request: web.Request) -> web.Response:
        store = self._requested_storage(request)
        record = store.db.execute(
            'SELECT content_type, value FROM records WHERE storage_id = ? AND key = ?',
            (store.id, request.match_info['key']),
        ).fetchone()
        if not record:
            raise not_found('Record')
        body = self._unmasked.get((store.id, request.match_info['key']), record['value'])
        return web.Response(body=body, headers={'Content-Type': record['content_type']})

    async def _put_record(self, request: web.Request) -> web.Response:
        key, value = request.match_info['key'], await request.read()
        if not _KEY.fullmatch(key):
            raise ApiError(400, 'invalid-record-key', "A key has 1 to 256 letters, digits and characters of !-_.'()")
        content_type = request.headers.get('Content-Type', 'application/octet-stream')
        with self.editing(self._reference(request)) as store:
            old_type = _content_type(store, key)
            if old_type is not None and old_type != content_type:  # The copy's file name depends on the type.
                self._copies.delete_record(store, key, old_type)
            self.write(store, key, value, content_type)
            if request[CALLER] or store.is_shared:
                self._copies.write_record(store, key, content_type, value)
        return web.json_response({}, status=201)

    async def _delete_record(self, request: web.Request) -> web.Response:
        key = request.match_info['key']
        with self.editing(self._reference(request)) as store:
            if (content_type := _content_type(store, key)) is not None:
                store.db.execute('DELETE FROM records WHERE storage_id = ? AND key = ?', (store.id, key))
                store.touch()
                self._copies.delete_record(store, key, content_type)
        return web.Response(status=204)

    async def _list_keys(self, request: web.Request) -> web.Response:
        if 'collection' in request.query:
            raise invalid('The emulator does not support "collection".')
        store, after = self._requested_storage(request), request.query.get('exclusiveStartKey')
        limit = min(query_integer(request, 'limit') or _KEYS_PER_PAGE, _KEYS_PER_PAGE)
        found = store.db.execute(
            'SELECT key, length(value) FROM records WHERE storage_id = ? AND key > ? AND instr(key, ?) = 1 '
            'ORDER BY key LIMIT ?',
            (store.id, after or '', request.query.get('prefix', ''), limit + 1),
        ).fetchall()
        records, secret = request.url.origin() / 'v2' / self.kind / store.id / 'records', self._signing_key(store)
        items = [
            {'key': key, 'size': size, 'recordPublicUrl': f'{records}/{key}?signature={signatures.sign(secret, key)}'}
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


def _content_type(store: Storage, key: str) -> str | None:
    found = store.db.execute('SELECT content_type FROM records WHERE storage_id = ? AND key = ?', (store.id, key))
    return next((row[0] for row in found.fetchall()), None)
