"""Opens the store of a job on the pool, and fills a new one with the list."""

import itertools
import logging
from collections.abc import Awaitable, Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from ... import clock
from ...apify_api.bodies import item_to_json
from ...apify_api.redaction import redactor
from ...environment import UserFiles
from ...errors import JobError
from ...given_list import BATCH_ENTRIES, Row, check_total_items, describe_first_non_get, log_duplicates, read_given_list
from ...job_folder import JobFolder
from ...results.done_items import DoneItems
from ...results.done_links import DoneLinks, frontier_links
from ...results.earlier_result import EarlierResult
from ...rows.names import has_fields
from ...runner.host_names import host_of
from ...runner.messages import NUMBER_FIELD
from ...runner.shell import NUMBER
from ...settings import Settings
from ...sources import Deduplicator, SkippedRow
from ...store.policy import Policy
from ...store.records import Facts
from ...store.store import Store
from ..preparation import PreparedJob
from ..tokens import secrets_of
from ..views.job_view import JobView

logger = logging.getLogger(__name__)


async def open_store(job: PreparedJob, view: JobView) -> Store:
    settings, folder, files = job.settings, job.folder, job.user_files(view)
    policy = Policy.of(settings, redactor(*secrets_of(settings)))
    earlier = EarlierResult(files, settings.required_fields) if settings.skip_done or files.index else None
    if folder.has_store:
        store = Store.open(folder.path, policy)
        await _load_done_links(store, earlier)
    else:
        store = await _create_store(job, policy, files, earlier)
    # A redo with allowed hosts has inherited them from a crawl, so its list holds found links.
    store.frontier.list_has_links = job.is_redo and bool(settings.allowed_hosts)
    return store


async def _create_store(job: PreparedJob, policy: Policy, files: UserFiles, earlier: EarlierResult | None) -> Store:
    """Fill a store from the list or from an earlier release's state. The store appears only once it is complete."""
    settings, folder = job.settings, job.folder
    with closing(Store.create_staged(folder.path, new_facts(settings), policy)) as new_store:
        if is_upgrade := folder.has_begun:
            await _upgrade(new_store, folder, partial(_load_earlier_result, new_store, earlier, files, settings))
        else:
            await add_list(new_store, files, settings, earlier, is_numbered=NUMBER in (job.arguments.each or ''))
            await _load_earlier_result(new_store, earlier, files, settings)
            _add_frontier_links(new_store, files, settings)
        new_store.publish()
    if is_upgrade:
        folder.remove_checkpoint()
        for path in filter(Path.is_file, (folder.path / 'platform').glob('*')):  # Its logs stay.
            path.unlink()
    store = Store.open(folder.path, policy)
    store.frontier.is_done_earlier = new_store.frontier.is_done_earlier
    store.frontier.is_run_again = new_store.frontier.is_run_again
    return store


def new_facts(settings: Settings) -> Facts:
    warnings = {warning: warning for warning in settings.warnings()}
    return Facts(began_at=clock.now(), name_field='text' if settings.plain_items else 'url', warnings=warnings)


async def _upgrade(new_store: Store, folder: JobFolder, load_result: Callable[[], Awaitable[None]]) -> None:
    from ...upgrade.pool_job import import_pool_job  # noqa: PLC0415 - both are slow to import
    from ..on_ranges.connection import emulator_api, open_emulator  # noqa: PLC0415

    async with open_emulator(folder) as emulator:
        await import_pool_job(new_store, folder, emulator_api(emulator), load_result)


async def _load_earlier_result(
    store: Store, earlier: EarlierResult | None, files: UserFiles, settings: Settings
) -> None:
    """Tell a new store which links and which `uniqueBy` values the result has already."""
    await _load_done_links(store, earlier)
    for row in files.done_rows() if settings.unique_by else ():
        if has_fields(row, settings.required_fields or ()):
            store.sorter.is_first(row, None)


async def _load_done_links(store: Store, earlier: EarlierResult | None) -> None:
    if earlier:
        await (links := DoneLinks(earlier, store.facts.done_field, is_plain=bool(store.facts.text_field))).load()
        store.frontier.is_done_earlier, store.frontier.is_run_again = links.has, links.has_lost


async def add_list(
    store: Store, files: UserFiles, settings: Settings, earlier: EarlierResult | None, *, is_numbered: bool = False
) -> None:
    """Add every entry, also those that are left out as duplicates or as done, so that `item` can show them."""
    done = earlier and DoneItems(earlier, settings, sees_columns=True)
    if done:
        await done.load(None, partial(read_given_list, files, settings, lambda _: None))
    seen = Deduplicator() if settings.deduplicate else None
    async for batch in read_given_list(files, settings, logger.info):
        rows = [row for row in batch if isinstance(row, Row)]
        if len(rows) < len(batch):
            for skipped in (each for each in batch if isinstance(each, SkippedRow)):
                store.frontier.skip(skipped)
        left_out = {row.number: 'duplicate' for row in rows if not seen.is_new(row.item)} if seen else {}
        if done:
            first = [row for row in rows if row.number not in left_out]
            to_run = {row.number for row in done.without_done(first)}
            left_out |= {row.number: 'done_earlier' for row in first if row.number not in to_run}
        store.facts.needs_context = store.facts.needs_context or describe_first_non_get(rows)
        rows = list(map(_numbered, rows)) if is_numbered else rows
        store.add([_entry(row, left_out.get(row.number), is_plain=settings.plain_items) for row in rows])
    if done:
        done.record_in(store.facts)
    log_duplicates(store.facts.count('duplicate'))
    _check_size(store)


def _entry(row: Row, left_out: str | None, *, is_plain: bool) -> tuple[object, ...]:
    """Return the fields of a `NewItem`. What is left out gets no host, so that no count by host has to read it."""
    host = '' if left_out or is_plain else host_of(str(row.item.get('url')))
    return row.body, host, row.line, left_out or 'waiting', 0, None


def _numbered(row: Row) -> Row:
    """Store an item's number in the item, so that a redo's `{#}` names no file of another item."""
    number = row.item.get(NUMBER_FIELD) or row.item.get('userData', {}).get(NUMBER_FIELD) or row.number + 1
    return row._replace(body=item_to_json(row.item | {NUMBER_FIELD: number}))


def _add_frontier_links(store: Store, files: UserFiles, settings: Settings) -> None:
    """Add the frontier that earlier crawls into the same result file have left."""
    if files.index and settings.skip_done and not files.is_redo:
        text_field = store.facts.name_field if settings.plain_items else None
        links = frontier_links(files.index, text_field, settings.max_depth)
        while page := list(itertools.islice(links, BATCH_ENTRIES)):
            store.frontier.add(page)


def _check_size(store: Store) -> None:
    if not store.facts.next_id:
        raise JobError('The list has no URLs, so there is nothing to give to the workers.')
    check_total_items(store.facts.total, store.policy.max_total_items)
