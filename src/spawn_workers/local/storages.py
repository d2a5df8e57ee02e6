"""What datasets, key-value stores and request queues share: creating, finding, naming and deleting."""

import re
import sqlite3
from typing import ClassVar

from aiohttp import web

from .wire import USER_ID, ApiError, Json, invalid, json_body, new_id, not_found, reply, timestamp

_NAME = re.compile(r'[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?')


class Storages:
    """All storages of one kind.

    Every handler reads its body first and then uses the database without awaiting, so no two of them interleave.
    """

    kind: ClassVar[str]
    """The path under `/v2`."""

    noun: ClassVar[str]

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post(f'/v2/{self.kind}', self._get_or_create),
            web.get(self._path(), self._get),
            web.put(self._path(), self._rename),
            web.delete(self._path(), self._delete),
        ]

    def create(self, name: str | None = None) -> str:
        """Add a storage within the caller's transaction, and return its id."""
        storage_id, now = new_id(), timestamp()
        self._db.execute(
            'INSERT INTO storages (id, kind, name, created_at, modified_at) VALUES (?, ?, ?, ?, ?)',
            (storage_id, self.kind, name, now, now),
        )
        return storage_id

    def _path(self, tail: str = '') -> str:
        return f'/v2/{self.kind}/{{storage}}{tail}'

    def _counts(self, _storage: sqlite3.Row) -> Json:
        return {}

    def _lookup(self, reference: str) -> sqlite3.Row | None:
        """Find a storage by `id`, `~name` or `user~name`."""
        _, tilde, name = reference.partition('~')
        if tilde:
            found = self._db.execute('SELECT * FROM storages WHERE kind = ? AND name = ?', (self.kind, name))
        else:
            found = self._db.execute('SELECT * FROM storages WHERE kind = ? AND id = ?', (self.kind, reference))
        storage: sqlite3.Row | None = found.fetchone()
        return storage

    def _find(self, reference: str) -> sqlite3.Row:
        if storage := self._lookup(reference):
            return storage
        raise not_found(self.noun)

    def _target(self, request: web.Request) -> sqlite3.Row:
        return self._find(request.match_info['storage'])

    def _touch(self, storage_id: str, *, total: int = 0, clean: int = 0, handled: int = 0) -> None:
        """Note a change, and add to the counts."""
        self._db.execute(
            'UPDATE storages SET modified_at = ?, total_count = total_count + ?, clean_count = clean_count + ?, '
            'handled_count = handled_count + ? WHERE id = ?',
            (timestamp(), total, clean, handled, storage_id),
        )

    def _describe(self, request: web.Request, storage: sqlite3.Row) -> Json:
        return {
            'id': storage['id'],
            'name': storage['name'],
            'userId': USER_ID,
            'createdAt': storage['created_at'],
            'modifiedAt': storage['modified_at'],
            'accessedAt': storage['modified_at'],
            'consoleUrl': f'{request.url.origin()}/v2/{self.kind}/{storage["id"]}',
            **self._counts(storage),
        }

    async def _get_or_create(self, request: web.Request) -> web.Response:
        name = _checked_name(request.query.get('name') or None)
        if name and (existing := self._lookup(f'~{name}')):
            return reply(self._describe(request, existing))
        with self._db:
            storage_id = self.create(name)
        return reply(self._describe(request, self._find(storage_id)), status=201)

    async def _get(self, request: web.Request) -> web.Response:
        return reply(self._describe(request, self._target(request)))

    async def _rename(self, request: web.Request) -> web.Response:
        changes = await json_body(request)
        storage = self._target(request)
        name = _checked_name(changes.get('name', storage['name']))
        try:
            with self._db:
                self._db.execute('UPDATE storages SET name = ? WHERE id = ?', (name, storage['id']))
        except sqlite3.IntegrityError:
            raise ApiError(409, 'name-not-unique', f'The name "{name}" is taken.') from None
        return reply(self._describe(request, self._find(storage['id'])))

    async def _delete(self, request: web.Request) -> web.Response:
        with self._db:
            self._db.execute('DELETE FROM storages WHERE id = ?', (self._target(request)['id'],))
        return web.Response(status=204)


def _checked_name(name: object) -> str | None:
    if name is None or (isinstance(name, str) and _NAME.fullmatch(name)):
        return name
    raise invalid('A name has up to 63 letters, digits and hyphens, with no hyphen at either end.')
