"""The readers' messages name settings as the user types them."""

from contextvars import copy_context

import pytest

from spawn_workers.errors import JobError
from spawn_workers.local_job.flags import as_flag
from spawn_workers.wording.setting_names import name_settings_with


@pytest.mark.parametrize(
    ('content', 'options', 'words'),
    [
        ('one,two\nhttps://a.test,https://b.test', {}, 'Set --url-column to the one'),
        ('{"a": ["https://a.test"], "b": ["https://b.test"]}', {}, 'Set --url-column to the one'),
        ('red shoes\nblue shoes', {}, 'set --plain-items.'),
        (b'https://a.test/\xe9', {}, 'Set --encoding to'),
        ('https://a.test', {'encoding': 'klingon'}, '--encoding "klingon" is not known'),
    ],
)
def test_an_error_names_the_flag_that_fixes_it(read, content, options, words):
    context = copy_context()
    context.run(name_settings_with, as_flag)
    with pytest.raises(JobError, match=words):
        context.run(read, content, **options)
