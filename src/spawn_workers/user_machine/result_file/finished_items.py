"""Collects the items that a job has finished, for the notes beside its result file."""

from array import array
from collections.abc import AsyncIterator, Sequence

from ...api.runs import Json
from ...host import ItemResult
from ...items.names import line_name, name_at
from ...planning.done_links import link_note
from .out_notes import item_key


class FinishedItems:
    """Keeps a key for each finished item. Where the list has a name twice, it is finished only if both items are."""

    def __init__(self) -> None:
        self.keys: Sequence[int] | None = None
        """None unless all of the job's items have been read."""

    async def read(self, items: AsyncIterator[tuple[Json, ItemResult]]) -> None:
        finished, missing, partial = array('q'), set[int](), set[int]()
        names = array('q')  # For each key in `finished`, the key of its item's bare name.
        async for item, result in items:
            if not (name := name_at(item, 'url') or name_at(item, 'text')):
                continue
            keys = list(map(item_key, _note_names(name, item, result)))
            if result == 'partial':
                partial.add(keys[0])
            elif result == 'missing':
                missing.update(keys)
            else:
                finished.extend(keys)
                names.extend(keys[:1] * len(keys))
        self.keys = array(
            'q', (key for key, name in zip(finished, names, strict=True) if key not in missing and name not in partial)
        )


def _note_names(name: str, item: Json, result: ItemResult) -> list[str]:
    """Return the names by which later jobs look an item up. A page that gave only links is not done for `skipDone`."""
    if result == 'links':
        return [link_note(item, has_rows=False)]
    names = list(dict.fromkeys([name, line_name(name, item)]))
    return [*names, link_note(item, has_rows=True)] if result == 'crawled' else names
