"""Stores datasets. A push is atomic, and a read is streamed."""

import asyncio
import itertools
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import closing

from aiohttp import web
from aiohttp.typedefs import Handler

from ...scratch import execute_for
from ..protocol import CALLER, NO_LIMIT, ApiError, Json, invalid, query_flag, query_integer, query_list
from .base import StorageCollection
from .database import Storage
from .row_formats import Chunks, as_array, as_csv, as_lines
from .rows import ROW_BYTES_MAX, PushedRow, RowFilter, split_push

_CHUNK_CHARS = 256 * 1024
_CONTENT_TYPES = {'json': 'application/json', 'jsonl': 'application/jsonl', 'csv': 'text/csv'}
_UNSUPPORTED_OPTIONS = ('unwind', 'flatten', 'view', 'outputFields', 'simplified', 'skipFailedPages')
_FORWARDS = 'SELECT json FROM items WHERE storage_id = ? AND position BETWEEN ? AND ? ORDER BY position'
_BACKWARDS = f'{_FORWARDS} DESC'


class Datasets(StorageCollection):
    """All datasets. Rows are numbered from 0 with no gaps, so finding an offset takes one index look-up."""

    kind = 'datasets'
    noun = 'Dataset'
    table = 'items'
    run_field = 'defaultDatasetId'

    def append(self, reference: str, rows: list[PushedRow]) -> None:
        with self.editing(reference) as dataset:
            values = ((dataset.id, position, row.text) for position, row in enumerate(rows, dataset.total_count))
            execute_for(dataset.db, 'INSERT INTO items VALUES {}', values)
            dataset.touch(total=len(rows), clean=sum(row.is_clean for row in rows))
            if dataset.is_shared:
                self._copies.append_rows(dataset, (row.text for row in rows))

    def chunks(self, dataset: Storage, positions: range) -> Chunks:
        """Yield the rows at these positions, a bounded amount at a time. No cursor stays open between two chunks."""
        while positions:
            texts, size = [], 0
            query = _FORWARDS if positions.step == 1 else _BACKWARDS
            with closing(dataset.db.execute(query, (dataset.id, *sorted((positions[0], positions[-1]))))) as cursor:
                cursor.row_factory = None
                for (text,) in cursor:
                    texts.append(text)
                    size += len(text)
                    if size >= _CHUNK_CHARS:
                        break
            if not texts:
                raise ConnectionAbortedError('The dataset was deleted while it was being read.')
            yield texts
            positions = positions[len(texts) :]

    def _content_routes(self) -> list[tuple[str, str, Handler]]:
        return [('GET', '/items', self._read), ('POST', '/items', self._push)]

    def _details(self, storage: Storage) -> Json:
        return {
            'itemCount': storage.total_count,
            'cleanItemCount': storage.clean_count,
            'urlSigningSecretKey': self._signing_key(storage),
        }

    def _copy_contents(self, storage: Storage) -> None:
        chunks = self.chunks(storage, range(storage.total_count))
        self._copies.append_rows(storage, itertools.chain.from_iterable(chunks))

    async def _push(self, request: web.Request) -> web.Response:
        try:
            rows = split_push((await request.read()).decode())
        except ValueError as error:
            raise ApiError(400, 'invalid-input', f'Push a JSON object or an array of objects: {error}.') from None
        # Only a run's rows are limited. The job copies rows that were accepted once, and may add fields to them.
        if request[CALLER] and any(len(row.text.encode()) > ROW_BYTES_MAX for row in rows):
            raise ApiError(413, 'request-too-large', f'An item may have {ROW_BYTES_MAX} bytes at most.')
        self.append(self._reference(request), rows)
        return web.json_response({}, status=201)

    async def _read(self, request: web.Request) -> web.StreamResponse:
        dataset = self._requested_storage(request)
        format_name = request.query.get('format', 'json')
        if format_name not in _CONTENT_TYPES:
            raise invalid('The emulator serves items as json, jsonl or csv.')
        for option in _UNSUPPORTED_OPTIONS:
            if request.query.get(option, '').lower() not in ('', '0', 'false'):
                raise invalid(f'The emulator does not support "{option}".')
        offset, limit = query_integer(request, 'offset'), query_integer(request, 'limit') or NO_LIMIT
        desc = query_flag(request, 'desc')
        positions = range(dataset.total_count)[:: -1 if desc else 1][offset : offset + limit]
        texts = self._formatted(request, format_name, dataset, positions)

        page = {'Total': dataset.total_count, 'Offset': offset, 'Count': len(positions), 'Limit': limit, 'Desc': desc}
        response = web.StreamResponse(headers={f'X-Apify-Pagination-{k}': str(v).lower() for k, v in page.items()})
        response.content_type, response.charset = _CONTENT_TYPES[format_name], 'utf-8'
        await response.prepare(request)
        if query_flag(request, 'bom', default=format_name == 'csv'):
            await response.write(BOM_UTF8)
        for text in texts:
            await response.write(text.encode(errors='replace'))
            await asyncio.sleep(0)  # A write only yields when the reader falls behind.
        return response

    def _formatted(self, request: web.Request, format_name: str, dataset: Storage, positions: range) -> Iterator[str]:
        row_filter = RowFilter(
            fields=query_list(request, 'fields'),
            omit=query_list(request, 'omit'),
            skip_hidden=query_flag(request, 'clean') or query_flag(request, 'skipHidden'),
            skip_empty=query_flag(request, 'clean') or query_flag(request, 'skipEmpty'),
        )

        def read() -> Chunks:
            return map(row_filter.apply, self.chunks(dataset, positions))

        if format_name != 'csv':
            return as_array(read()) if format_name == 'json' else as_lines(read())
        delimiter = request.query.get('delimiter') or ','
        if len(delimiter) > 1 or delimiter in '"\r\n':
            raise invalid('"delimiter" must be one character, and not a quote or a line break.')
        return as_csv(
            read, order=row_filter.fields, delimiter=delimiter, has_header=not query_flag(request, 'skipHeaderRow')
        )
