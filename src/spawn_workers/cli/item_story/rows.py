"""Tells which of a job's rows are an item's."""

from collections.abc import Iterator

from ...apify_api.runs import Json
from ...job_folder import RESULTS_WITH_OTHERS
from ...rows.names import name_at, names_in
from ...store.files import REJECTED_ROWS, RESULTS
from ...text import Line, short_path
from ...words import count_of
from .search import Query
from .stored_job import StoredJob
from .verdicts import first_rows, rejected


def row_lines(job: StoredJob, name: str) -> Iterator[Line]:
    """Yield how many rows an item has, how they are tied to it, and the first of them."""
    checkpoint, query = job.checkpoint, Query(name)
    has_input = checkpoint.header.worker.batches_receipts
    field = 'input' if has_input else checkpoint.state.traits.match_field
    path = job.folder.path / RESULTS_WITH_OTHERS
    path = path if path.exists() else job.folder.path / RESULTS

    def names_of(row: Json) -> list[str | None]:
        return [name_at(row, field)] if field else [value for _, value in names_in(row)]

    def own(rows: list[tuple[Json, str]]) -> list[tuple[Json, str]]:
        # That field spells an item exactly, so a row that spells it otherwise is another item's.
        return [(row, spelling) for row, spelling in rows if spelling == name or not has_input]

    rows = own(query.rows_in(path, names_of))
    count, place = count_of(len(rows), 'row'), short_path(path)
    how = ', spelt a little differently' if rows and rows[0][1] != name else ''
    if not path.exists():
        yield 'Rows', "The job's folder has no rows yet."
    elif field:
        yield 'Rows', f'{count} with it in the field "{field}"{how}, in {place}'
    else:
        yield 'Rows', 'The job knows no field in which rows name their items, so none can be tied to it for sure.'
        yield '', f'{count} with it in any field{how}, in {place}'
    yield from first_rows([row for row, _ in rows])
    if set_aside := own(query.rows_in(job.folder.path / REJECTED_ROWS, names_of)):
        yield rejected(len(set_aside), job.folder)
