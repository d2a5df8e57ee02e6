"""A one-item command: its item stays text, its pipes hide no failure, and its output is kept whole."""

import re
import subprocess
import sys

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from spawn_workers.errors import JobError
from spawn_workers.local_job.workers.command_checks import check_placeholders
from spawn_workers.runner.commands import Command
from spawn_workers.runner.errors import ItemError
from spawn_workers.runner.shell import item_script, shell


def run(command, item='x'):
    return Command(command, 20).run((6, item, {}, None))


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
        ('printf %s {#}"{#}"\'{#}\'${#}{}', '7770ITEM'),
        ('printf %s {#}', '7'),
    ],
)
@settings(derandomize=True, deadline=None, database=None, max_examples=8)
@given(item=st.text('ab $()`"\'\\;&*{}\n#-é', min_size=1))
@example(item='$(echo x); `echo y` * "z\'')
def test_the_item_is_text(command, printed, item):
    output = subprocess.check_output([*shell(), '-c', item_script(command), 'sh', item, '7'])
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
    assert run('printf %s {}', output) == rows


def test_a_failure_has_the_end_of_standard_error():
    with pytest.raises(ItemError, match=r'^exit code 3: 99 100$'):
        run('seq 100 >&2; exit 3 # {}')


@pytest.mark.parametrize(
    ('command', 'reason'),
    [
        ("curl -fsS 'http://127.0.0.1/a]' # {}", r'curl: \(3\) [^^]*$'),
        ("""printf 'TypeError: no price\\n    at main (a.js:1)\\n\\nNode.js v22\\n' >&2; exit 1 # {}""", 'no price$'),
        ("printf 'Warning: slow\\nno such shop\\n' >&2; exit 1 # {}", 'no such shop$'),
    ],
)
def test_the_reason_is_the_line_that_explains(command, reason):
    with pytest.raises(ItemError, match=reason):
        run(command)


def test_output_that_is_not_utf_8_is_kept_whole():
    assert run(r"printf 'Caf\351' # {}") == [{'stdoutBase64': 'Q2Fm6Q=='}]


ENDLESS = f"""{sys.executable} -c 'while True: print("y")' {{}}"""


@pytest.mark.parametrize(
    ('command', 'printed'),
    [
        ('yes {} | head -1', 'x\n'),
        (f'{ENDLESS} | head -1', 'y\n'),
        (f'{ENDLESS} | sed 1q | tr y z', 'z\n'),
        ('yes {} | head -1 && echo then', 'x\nthen\n'),
        ('yes {} |\n head -1 |\n cat; echo next', 'x\nnext\n'),
        ('yes {} | grep -q x && echo found || echo none', 'found\n'),
        ('if yes {} | grep -q x; then echo found; fi', 'found\n'),
        ('if ! yes {} | grep -q x; then echo none; else echo found; fi', 'found\n'),
        ('! echo {} | grep -q y && echo none', 'none\n'),
        ('test ! -e {} 2>&1 | head -1 2>&1 &', ''),
        ('a=$(yes {} | head -1) && echo "$a | head"', 'x | head\n'),
        ('echo {} | grep -q y || echo none', 'none\n'),
        ('cat <<END\n{#} | head\nEND', '"7" | head\n'),
    ],
)
def test_a_writer_that_is_cut_off_has_not_failed(command, printed):
    assert run(command) == [{'stdout': printed}]


@pytest.mark.parametrize('rest', ['| wc -c', '| head -1', '| head -1 && echo then', '| cat | sed 1q | cat'])
def test_a_pipe_fails_with_its_writer(rest):
    with pytest.raises(ItemError, match='exit code 22'):
        run(f'(echo {{}}; exit 22) {rest}')


def test_a_command_that_has_exited_is_finished_although_its_helper_holds_the_output(tmp_path):
    helper = f'(while [ ! -e {tmp_path}/go ]; do sleep 0.1; done) &'
    assert run(f'{helper} echo {{}}') == [{'stdout': 'x\n'}]
    (tmp_path / 'go').touch()


@pytest.mark.parametrize('command', ['echo {}', 'echo', 'echo "{}"', 'echo -- a; echo {}', 'echo "$(basename {})"'])
def test_an_item_that_would_be_an_option_fails(command):
    with pytest.raises(ItemError, match='put -- in front of') as caught:
        run(command, '-n')
    assert caught.value.error.is_final


@pytest.mark.parametrize('command', ['echo -- {}', 'echo a={}', 'echo "a {}"', 'echo ./{}', 'a={}; echo "($a)"'])
def test_an_item_with_a_dash_is_text_elsewhere(command):
    assert '-n' in run(command, '-n')[0]['stdout']


def test_arithmetic_runs_no_code_of_an_item(tmp_path):
    assert run('echo $(({} * 20))', '3') == [{'stdout': '60\n'}]
    with pytest.raises(ItemError, match='arithmetic'):
        run('n={}; echo $((n * 20))', f'a[$(touch {tmp_path}/ran)]')
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ('command', 'named'),
    [
        *(
            (f'convert {{}} out/{each}.png', each)
            for each in ('{.}', '{/}', '{//}', '{/.}', '{%}', '{1}', '{= s/a// =}')
        ),
        *((each, 'eval') for each in ('eval echo {}', 'eval "echo {}"', 'eval echo', 'a={}; eval "echo $a"')),
        *((each, 'inner shell') for each in ("sh -c 'echo {}'", 'bash -ec {}', 'sh -c')),
    ],
)
def test_code_and_unknown_placeholders_are_refused(command, named):
    with pytest.raises(JobError, match=re.escape(named)):
        check_placeholders(command)


@pytest.mark.parametrize(
    'command',
    [
        'curl {} | grep -E "[0-9]{3}|\\d{2}"',
        "curl -w '%{http_code}' {} | jq '{title: .name}'",
        'eval "$(ssh-agent)"; scp -- {} ${1}',
        'mongosh --eval db.x {}',
        'yq eval .name {}',
        """bash -c 'echo "$1"' bash {}""",
    ],
)
def test_their_look_alikes_are_taken(command):
    assert check_placeholders(command) is None
