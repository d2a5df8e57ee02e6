"""An item reaches a one-item command as text, wherever its `{}` stands."""

import subprocess

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from spawn_workers.runner.commands import Command, shell_script
from spawn_workers.runner.errors import ItemError


@pytest.mark.parametrize(
    ('command', 'printed'),
    [
        ('printf %s {}', 'ITEM'),
        ('printf %s "a {} b"', 'a ITEM b'),
        ("printf %s 'a {} \"b'", 'a ITEM "b'),
        ('printf %s "it\'s {}"', "it's ITEM"),
        ('printf %s "$(printf %s. {})"', 'ITEM.'),
        ('printf %s "$(printf %s. \'<{}>\') {}"', '<ITEM>. ITEM'),
        ('printf %s "`printf %s. {}`"', 'ITEM.'),
        (r'printf %s \"{}\{}', '"ITEM{}'),
        ('f() { printf %s {}; }; set -- x; (f y)', 'ITEM'),
        ('printf %s', 'ITEM'),
    ],
)
@settings(derandomize=True, deadline=None, database=None, max_examples=8)
@given(item=st.text('ab $()`"\'\\;&*{}\n#-é', min_size=1))
@example(item='$(echo x); `echo y` * "z\'')
def test_the_item_is_text(command, printed, item):
    output = subprocess.check_output(['/bin/sh', '-c', shell_script(command), 'sh', item])
    assert output.decode() == printed.replace('ITEM', item)


@pytest.mark.parametrize(
    ('output', 'rows'),
    [
        ('{"a": 1}\n{\n"a": 2\n}', [{'a': 1}, {'a': 2}]),
        ('[{"a": 1}, {"a": 2}]', [{'a': 1}, {'a': 2}]),
        ('[]', []),
        *((text, [{'stdout': text}]) for text in ('', '200', '[1]', '{"a": 1} done\n', '{"a":')),
    ],
)
def test_the_output_is_rows_only_if_all_of_it_is_objects(output, rows):
    assert Command('printf %s {}', 10).run(output, None) == rows


def test_a_failure_has_the_end_of_standard_error():
    with pytest.raises(ItemError, match=r'^exit code 3: 99 100$'):
        Command('seq 100 >&2; exit 3 # {}', 10).run('x', None)
