"""Decides which of a job's rows a result file gains, and which of its own rows they replace."""

import itertools
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from ..apify_api.runs import Json
from ..rows.names import has_fields, value_at
from .formats import export
from .formats.json_rows import parse_row
from .formats.tables import comparable_at
from .index_file import IndexFile
from .index_format import NO_LABEL, PARTIAL, SHORT, WHOLE

_PLAN = f"""
CREATE TEMP TABLE new AS SELECT rowid AS id, * FROM rows WHERE write = {{write}};
CREATE INDEX temp.new_items ON new (item);
CREATE INDEX temp.new_names ON new (name);
CREATE TEMP TABLE old AS SELECT rowid AS id, * FROM rows WHERE write < {{write}} AND label IN (
    SELECT label FROM rows WHERE write < {{write}}
        AND (item IN (SELECT item FROM new) OR name IN (SELECT name FROM new) OR label IN (SELECT label FROM new))
);
CREATE TEMP TABLE replaced AS SELECT label FROM old GROUP BY label
HAVING label != {NO_LABEL} AND count(name) = count(*) AND min(name) = max(name)
    AND max(state != {WHOLE} OR item NOT IN (SELECT item FROM finished))
    AND max(item IN (SELECT item FROM new WHERE count) OR name IN (SELECT name FROM new WHERE count))
    AND (
        min(EXISTS (
            SELECT 1 FROM new WHERE new.item = old.item AND (new.state != {PARTIAL} OR new.count > old.count)
        ))
        OR (count(*) = 1 AND max(state != {WHOLE} AND name IN (SELECT name FROM new WHERE state != {PARTIAL})))
    );
CREATE TEMP TABLE left_out AS SELECT id FROM new WHERE CASE
    WHEN item IS NULL THEN label != {NO_LABEL} AND label IN (
        SELECT label FROM old JOIN writes ON writes.id = write
        WHERE job != (SELECT job FROM writes WHERE id = {{write}}) AND label NOT IN replaced
    )
    WHEN ifnull(name IN (SELECT name FROM old WHERE label IN replaced), 0) THEN 0
    ELSE item IN (SELECT item FROM old) OR item IN (SELECT item FROM finished)
        OR ((request IS NULL OR item = name) AND ~name IN (SELECT item FROM finished))
END;
DELETE FROM rows WHERE write < {{write}} AND label IN replaced;
"""  # noqa: S608
"""A label's rows are replaced if they are not whole, and the job has run every item that may have them, and got some.

Items that share a URL cannot be told apart in the file, so their rows are replaced only together.
The job's rows of any other item that the file has are left out. So are rows without an item whose label it has.
"""


class Merge(NamedTuple):
    """What adding a job's rows does to a file."""

    added: int
    left_out: int
    drops: Callable[[Json], bool] | None
    """Tests whether an old row is replaced."""
    still_short: int = 0
    """How many URLs were run again and still lack rows, since not all the items that share them were."""


def merge(index: IndexFile, write: int, result: Path, rows: Path, unique_by: Sequence[str]) -> Merge:
    """Leave in `rows`, which the index has under `write`, only those that the result is to gain."""
    db = index.db
    db.executescript(_PLAN.format(write=write))
    replaced = {label for (label,) in db.execute('SELECT label FROM replaced')}
    drops = (lambda row: index.label_of(row) in replaced) if replaced else None
    is_duplicate = _duplicate_finder(index, result, rows, unique_by, drops)
    added, left_out, kept = 0, 0, rows.with_suffix('.kept')
    with rows.open('rb') as source, kept.open('wb') as file:
        for id_, count, is_left_out in db.execute('SELECT id, count, id IN left_out FROM new ORDER BY id'):
            lines = [line for line in itertools.islice(source, count) if not (is_left_out or is_duplicate(line))]
            file.writelines(lines)
            added, left_out = added + len(lines), left_out + count - len(lines)
            if is_left_out or (count and not lines):
                db.execute('DELETE FROM rows WHERE rowid = ?', [id_])
            elif len(lines) < count:
                db.execute('UPDATE rows SET count = ? WHERE rowid = ?', [len(lines), id_])
    kept.replace(rows)
    query = f'SELECT count(DISTINCT label) FROM old WHERE state = {SHORT} AND label NOT IN replaced'  # noqa: S608
    return Merge(added, left_out, drops, db.execute(query).fetchone()[0])


def _duplicate_finder(
    index: IndexFile, result: Path, rows: Path, unique_by: Sequence[str], drops: Callable[[Json], bool] | None
) -> Callable[[bytes], bool]:
    """Return a test for whether the result keeps a row with the same values in the `uniqueBy` fields."""
    if not unique_by:
        return lambda _: False
    is_table = export.is_table(result)

    def digest(row: Json) -> int | None:
        found = [
            (comparable_at(row, each, index.item_field) or None) if is_table else value_at(row, each)
            for each in unique_by
        ]
        return None if found.count(None) == len(found) else hash(json.dumps(found, sort_keys=True))

    kept = (row for row in export.read_rows(result) if has_fields(row, index.required) and not (drops and drops(row)))
    with rows.open('rb') as file:
        known = {digest(parse_row(line)) for line in file}.intersection(map(digest, kept)) - {None}
    return lambda line: bool(known) and digest(parse_row(line)) in known
