"""The pause that an exception asks for, and the host to which it applies."""

import time
from datetime import timedelta
from email.utils import formatdate
from types import SimpleNamespace

import pytest

from spawn_workers.runner.errors import error_of
from spawn_workers.runner.host_names import host_of


def raised(**attributes):
    error = OSError()
    vars(error).update(attributes)
    return error


@pytest.mark.parametrize(
    ('error', 'secs'),
    [
        (raised(response=SimpleNamespace(status_code=429, headers={'Retry-After': '7'})), 7),
        (raised(status=503, headers=None), 0),
        (raised(code=429, headers={'Retry-After': 'soon'}), 0),
        (raised(retry_after=timedelta(minutes=1)), 60),
        (raised(status=404, headers={'Retry-After': '7'}), None),
        (SystemExit(429), None),
    ],
)
def test_a_pause_is_read_from_an_exception(error, secs):
    assert error_of(error).retry_after == secs


def test_a_date_is_read_through_a_wrapping_exception():
    error = RuntimeError()
    error.__cause__ = raised(code=503, headers={'Retry-After': formatdate(time.time() + 1000, usegmt=True)})
    assert error_of(error).retry_after == pytest.approx(1000, abs=60)


def test_a_host_has_no_port_user_or_www():
    assert {*map(host_of, ['https://me:p@WWW.Shop.test:8443/a?b=//c', 'http://shop.test?x', 'http://shop.test.'])} == {
        'shop.test'
    }
