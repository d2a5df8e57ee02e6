"""The store as ranges use it, and the log from which it is built again."""

import json

import pytest
from support.stores import new_store

from spawn_workers.errors import DamagedCheckpointError
from spawn_workers.runner.errors import Error
from spawn_workers.store.items import NewItem
from spawn_workers.store.on_ranges import change_log
from spawn_workers.store.on_ranges.ids import Ids
from spawn_workers.store.on_ranges.range_store import Listed
from spawn_workers.store.schema import connect_temporary


def replayed(changes):
    db = connect_temporary(change_log.LoggingConnection)
    db.replay(change_log.parse(b'[%s]' % b','.join(changes)))
    return db


def test_the_log_builds_the_same_items_and_errors_again():
    store = new_store(1000, max_retries=1)
    store.add([Listed(1000, 7, None, None)])
    store.items.insert([NewItem('{"url": "https://shop.test/žluť"}'.encode(), 'shop.test', depth=1, parent_id=3)])
    store.lease(Ids.span(0, 900))
    store.finish(Ids.of(range(0, 600, 3)), 1)
    store.finish(Ids.of(range(1, 600, 3)), 1, Error('gave_up', "it's gone"), uses_retry=True)
    store.finish(Ids.span(600, 700), 2, Error('unchecked', 'no name'))
    store.release(Ids.span(700, 900), 2)
    db = replayed(store.db.changes)
    for table in ('items', 'errors'):
        assert db.execute(f'SELECT * FROM {table}').fetchall() == store.db.execute(f'SELECT * FROM {table}').fetchall()


def test_the_log_grows_with_the_runs_and_not_with_their_items():
    sizes = []
    for total in (1000, 100_000):
        store = new_store(total)
        store.lease(Ids.span(0, total))
        store.finish(Ids.span(0, total), 1)
        sizes.append(sum(map(len, store.db.changes)))
    assert sizes[1] - sizes[0] < 20


def test_an_item_cannot_be_finished_twice():
    store = new_store(10)
    store.lease(Ids.span(0, 10))
    store.finish(Ids.span(0, 5), 1)
    with pytest.raises(AssertionError):
        store.finish(Ids.span(4, 10), 2)


@pytest.mark.parametrize(('kind', 'state'), [('gave_up', 'failed'), ('silent', 'no_row')])
def test_an_item_that_is_given_up_has_failed_only_if_its_error_is_known(kind, state):
    store, ids = new_store(1), Ids.of([0])
    store.lease(ids)
    store.finish(ids, 1, Error(kind, 'why'), uses_retry=True)
    assert list(store.retries()[None]) == [0]
    store.give_up(ids)
    assert (store.value('state', 0), store.facts.retries) == (state, 0)


def test_a_log_reaches_no_file(tmp_path):
    with pytest.raises(DamagedCheckpointError):
        replayed([json.dumps([f"ATTACH '{tmp_path / 'other'}' AS other", None]).encode()])
    assert not list(tmp_path.iterdir())
