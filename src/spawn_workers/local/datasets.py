"""Datasets: pushes that land whole, and reads that stream."""

import asyncio
import sqlite3
from collections.abc import Iterator
from contextlib import closing

from aiohttp import web

from .rows import RowFilter, split_push
from .storages import Storages
from .wire import NO_LIMIT, ApiError, Json, flag, integer, invalid, names

_CHUNK_CHARS = 256 * 1024
_CONTENT_TYPES = {'json': 'application/json', 'jsonl': 'application/jsonl'}
_FORWARDS = 'SELECT json FROM items WHERE storage_id = ? AND position BETWEEN ? AND ? ORDER BY position'
_BACKWARDS = f'{_FORWARDS} DESC'


class Datasets(Storages):
    """Rows are numbered from 0 with no gaps, so an offset is one index look-up."""

    kind = 'datasets'
    noun = 'Dataset'

    def routes(self) -> list[web.RouteDef]:
        return [
            *super().routes(),
            web.get(self._path('/items'), self._read, allow_head=False),
            web.post(self._path('/items'), self._push),
        ]

    def _counts(self, storage: sqlite3.Row) -> Json:
        return {'itemCount': storage['total_count'], 'cleanItemCount': storage['clean_count']}

    async def _push(self, request: web.Request) -> web.Response:
        try:
            rows = split_push((await request.read()).decode())
        except ValueError as error:
            raise ApiError(400, 'invalid-input', f'Push a JSON object or an array of objects: {error}.') from None
        dataset = self._target(request)
        with self._db:
            self._db.executemany(
                'INSERT INTO items VALUES (?, ?, ?)',
                ((dataset['id'], position, row.text) for position, row in enumerate(rows, dataset['total_count'])),
            )
            self._touch(dataset['id'], total=len(rows), clean=sum(row.is_clean for row in rows))
        return web.json_response({}, status=201)

    async def _read(self, request: web.Request) -> web.StreamResponse:
        dataset = self._target(request)
        form = request.query.get('format', 'json')
        if form not in _CONTENT_TYPES or names(request, 'unwind') or names(request, 'flatten'):
            raise invalid('The embedded platform serves items as json or jsonl, without "unwind" or "flatten".')
        row_filter = RowFilter(
            fields=names(request, 'fields'),
            omit=names(request, 'omit'),
            skip_hidden=flag(request, 'clean') or flag(request, 'skipHidden'),
            skip_empty=flag(request, 'clean') or flag(request, 'skipEmpty'),
        )
        offset, limit, desc = integer(request, 'offset'), integer(request, 'limit') or NO_LIMIT, flag(request, 'desc')
        positions = range(dataset['total_count'])[:: -1 if desc else 1][offset : offset + limit]

        page = {
            'Total': dataset['total_count'],
            'Offset': offset,
            'Count': len(positions),
            'Limit': limit,
            'Desc': desc,
        }
        response = web.StreamResponse(headers={f'X-Apify-Pagination-{k}': str(v).lower() for k, v in page.items()})
        response.content_type, response.charset = _CONTENT_TYPES[form], 'utf-8'
        await response.prepare(request)
        chunks = map(row_filter.apply, self._chunks(dataset['id'], positions))
        for text in _as_array(chunks) if form == 'json' else _as_lines(chunks):
            await response.write(text.encode())
            await asyncio.sleep(0)  # A write only yields when the reader falls behind.
        return response

    def _chunks(self, dataset_id: str, positions: range) -> Iterator[list[str]]:
        """The rows at these positions, a bounded amount at a time. No cursor stays open between two chunks."""
        while positions:
            texts, size = [], 0
            query = _FORWARDS if positions.step == 1 else _BACKWARDS
            with closing(self._db.execute(query, (dataset_id, *sorted((positions[0], positions[-1]))))) as cursor:
                for (text,) in cursor:
                    texts.append(text)
                    size += len(text)
                    if size >= _CHUNK_CHARS:
                        break
            if not texts:
                raise ConnectionAbortedError('The dataset was deleted while it was being read.')
            yield texts
            positions = positions[len(texts) :]


def _as_array(chunks: Iterator[list[str]]) -> Iterator[str]:
    yield '['
    separator = ''
    for texts in chunks:
        if texts:
            yield separator + ','.join(texts)
            separator = ','
    yield ']'


def _as_lines(chunks: Iterator[list[str]]) -> Iterator[str]:
    return ('\n'.join(texts) + '\n' for texts in chunks if texts)
