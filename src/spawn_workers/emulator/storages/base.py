"""What datasets, key-value stores and request queues share: creating, finding, listing, naming and deleting."""

import re
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar

from aiohttp import web
from aiohttp.typedefs import Handler

from ..protocol import (
    CALLER,
    RUN,
    RUN_PATH,
    SIGNATURE,
    USER_ID,
    USERNAME,
    ApiError,
    Json,
    invalid,
    json_body,
    new_id,
    not_found,
    page_of,
    query_flag,
    reply,
    timestamp,
    unauthorized,
)
from . import signatures
from .database import Databases, Storage, transaction
from .file_copies import FileCopies

_NAME = re.compile(r'[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?')


class StorageCollection(ABC):
    """Holds all storages of one kind, and handles their routes.

    A named storage that a run creates is in the shared database, and every other one is in the job's own. A handler
    reads its request first and then uses the database without awaiting, so no two handlers interleave.
    """

    kind: ClassVar[str]
    """The path under `/v2`."""

    noun: ClassVar[str]
    table: ClassVar[str]
    """The SQL table that holds the storages' contents."""

    run_field: ClassVar[str]
    """The field of a run object that has the id of its default storage of this kind."""

    def __init__(self, databases: Databases, copies: FileCopies, secret: str) -> None:
        self._databases = databases
        self._copies = copies
        self._secret = secret

    def routes(self) -> list[web.RouteDef]:
        collection = [web.get(f'/v2/{self.kind}', self._list), web.post(f'/v2/{self.kind}', self._get_or_create)]
        return collection + [
            web.route(method, prefix + tail, handler, **({'allow_head': False} if method == 'GET' else {}))
            for prefix in (f'/v2/{self.kind}/{{storage}}', f'{RUN_PATH}/{self.kind.removesuffix("s")}')
            for method, tail, handler in [
                ('GET', '', self._get),
                ('PUT', '', self._rename),
                ('DELETE', '', self._delete),
                *self._content_routes(),
            ]
        ]

    def create(self, db: sqlite3.Connection, *, name: str | None = None, run_id: str | None = None) -> Storage:
        """Add a storage within the caller's transaction."""
        storage_id, now = new_id(), timestamp()
        db.execute(
            'INSERT INTO storages (id, kind, name, run_id, created_at, modified_at) VALUES (?, ?, ?, ?, ?, ?)',
            (storage_id, self.kind, name, run_id, now, now),
        )
        return self.find(storage_id)

    def find(self, reference: str) -> Storage:
        if storage := self._lookup(reference):
            return storage
        raise not_found(self.noun)

    @contextmanager
    def editing(self, reference: str) -> Iterator[Storage]:
        """Open a transaction and yield the storage, read again inside it, where no other job can change it."""
        with transaction(self.find(reference).db):
            yield self.find(reference)

    @abstractmethod
    def _content_routes(self) -> list[tuple[str, str, Handler]]:
        """Return the method, the end of the path and the handler of each route under one storage."""

    @abstractmethod
    def _details(self, storage: Storage) -> Json:
        """Return the fields that only this kind of storage has."""

    def _copy_contents(self, storage: Storage) -> None:  # noqa: B027
        """Write the plain copy of a whole storage, for the kinds that have one."""

    def _lookup(self, reference: str) -> Storage | None:
        """Find a storage by `id`, `~name` or `user~name`."""
        _, tilde, name = reference.partition('~')
        return next(self._select('name = ?', name) if tilde else self._select('id = ?', reference), None)

    def _select(self, condition: str, value: object) -> Iterator[Storage]:
        for db in self._databases.existing():
            query = f'SELECT * FROM storages WHERE kind = ? AND {condition}'  # noqa: S608
            for row in db.execute(query, (self.kind, value)).fetchall():
                yield Storage(db, db is not self._databases.own, **row)

    def _reference(self, request: web.Request) -> str:
        return request.match_info.get('storage') or request[RUN][self.run_field]

    def _requested_storage(self, request: web.Request) -> Storage:
        """Return the storage that a request names. If the request has a signature instead of a token, check that."""
        storage = self.find(self._reference(request))
        if signature := request.get(SIGNATURE):
            secret, key = self._signing_key(storage), request.match_info.get('key')
            is_valid = signatures.is_valid_for_record if key else signatures.is_valid_for_storage
            if not is_valid(signature, secret, key or storage.id):
                raise unauthorized()
        return storage

    def _signing_key(self, storage: Storage) -> str:
        return signatures.sign(self._secret, storage.id)

    def _database_for(self, request: web.Request, name: str | None) -> sqlite3.Connection:
        return self._databases.shared() if name and request[CALLER] else self._databases.own

    def _describe(self, request: web.Request, storage: Storage) -> Json:
        return {
            'id': storage.id,
            'name': storage.name,
            'userId': USER_ID,
            'username': USERNAME,
            'actRunId': storage.run_id,
            'createdAt': storage.created_at,
            'modifiedAt': storage.modified_at,
            'accessedAt': storage.modified_at,
            'consoleUrl': f'{request.url.origin()}/v2/{self.kind}/{storage.id}',
            **self._details(storage),
        }

    async def _list(self, request: web.Request) -> web.Response:
        found = self._select('(name IS NOT NULL OR ?)', query_flag(request, 'unnamed'))
        oldest_first = sorted(found, key=lambda storage: storage.created_at)
        page = page_of(request, oldest_first, lambda each: self._describe(request, each) | {'name': each.name or ''})
        return reply(page)

    async def _get_or_create(self, request: web.Request) -> web.Response:
        name = _checked_name(request.query.get('name') or None)
        with transaction(db := self._database_for(request, name)):
            existing = self._lookup(f'~{name}') if name else None
            storage = existing or self.create(db, name=name)
        return reply(self._describe(request, storage), status=200 if existing else 201)

    async def _get(self, request: web.Request) -> web.Response:
        return reply(self._describe(request, self._requested_storage(request)))

    async def _rename(self, request: web.Request) -> web.Response:
        changes = await json_body(request)
        storage = self._requested_storage(request)
        name = _checked_name(changes.get('name', storage.name))
        if name != storage.name:
            target_db = storage.db if storage.is_shared else self._database_for(request, name)
            with transaction(storage.db), transaction(target_db):
                same_name = self._lookup(f'~{name}') if name else None
                if same_name and same_name.id != storage.id:
                    raise ApiError(409, 'name-not-unique', f'The name "{name}" is taken.')
                storage.db.execute('UPDATE storages SET name = ? WHERE id = ?', (name, storage.id))
                if target_db is not storage.db:
                    storage.move(target_db, self.table)
                if (renamed := self.find(storage.id)).is_shared:
                    self._copies.delete(storage)
                    self._copy_contents(renamed)
        return reply(self._describe(request, self.find(storage.id)))

    async def _delete(self, request: web.Request) -> web.Response:
        with self.editing(self._reference(request)) as storage:
            storage.delete()
            self._copies.delete(storage)
        return web.Response(status=204)


def _checked_name(name: object) -> str | None:
    if name is None or (isinstance(name, str) and _NAME.fullmatch(name)):
        return name
    raise invalid('A name has up to 63 letters, digits and hyphens, with no hyphen at either end.')
