"""Finds the rows of a run that another run of the same item has put in the output."""

import asyncio
import json
from array import array
from collections import defaultdict

from ...apify_api import datasets
from ...apify_api.bodies import parse_object
from ...apify_api.runs import Json
from ...rows.index import PADDING
from ...rows.names import is_error_row, repeats_among
from ..core.work import Delivery
from ..job import Job
from .output_index import OutputIndex
from .row_count import RowCount


class RerunFilter:
    """Compares a run's rows with the output. The output is read only when an item with several rows is run again."""

    def __init__(self, job: Job, index: OutputIndex) -> None:
        self._api, self._output, self._store, self._index = job.api, job.header.output, job.store, index
        self._attach_as = job.store.policy.attach_item_as
        self._rows_read, self._reading = 0, asyncio.Lock()

    def applies_to(self, delivery: Delivery) -> bool:
        return bool(self._store.row_counts(delivery.wanted or delivery.ids))

    async def find_repeats(self, delivery: Delivery, count: RowCount, row_count: int) -> set[int]:
        """Return the numbers of the rows to leave out. `count` is a new one for the run."""
        numbers, contents = defaultdict[int, list[int]](list), array('q')
        async for page in datasets.pages(self._api, delivery.dataset_id, 0, row_count):
            rows = [parse_object(body) for body in page]
            for row, hit in zip(rows, count.take(rows), strict=True):
                if hit and hit.match.positions[0] != PADDING and not is_error_row(row):
                    numbers[delivery.ids[hit.match.positions[0]]].append(len(contents))
                contents.append(self._content(row))
        repeats, delivered = set[int](), self._store.row_counts(delivery.ids)
        done = self._store.in_states('done', among=delivery.ids)
        for id_, own in numbers.items():
            if len(own) <= delivered[id_] and (len(own) == 1 or id_ in done or delivery.was_flushed):
                repeats.update(own)
            elif delivered[id_]:
                before = await self._read_output(delivery)
                repeats.update(
                    repeats_among(own, [self._index.has(contents[number], before) for number in own], delivered[id_])
                )
        return repeats

    async def _read_output(self, delivery: Delivery) -> int:
        """Index the output up to where a delivery's own rows begin, and return that offset."""
        output = self._output
        stop = output.first_rows.get(delivery.run_id, output.length)
        async with self._reading:
            self._rows_read = max(self._rows_read, 0 if self._store.facts.is_redo else output.rows_before)
            async for page in datasets.pages(self._api, output.dataset_id, self._rows_read, stop):
                self._index.add_earlier((self._content(parse_object(body)) for body in page), self._rows_read)
                self._rows_read += len(page)
        return stop

    def _content(self, row: Json) -> int:
        return hash(json.dumps({key: value for key, value in row.items() if key != self._attach_as}, sort_keys=True))
