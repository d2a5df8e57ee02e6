"""A message names a setting through `setting(...)`, so that it reads as a field, a flag or a keyword."""

import ast
import re
from contextvars import copy_context
from pathlib import Path

import pytest

import spawn_workers
from spawn_workers.errors import JobError
from spawn_workers.local_job.flags import FLAGS, as_flag, as_keyword
from spawn_workers.settings import Settings
from spawn_workers.wording.setting_names import name_settings_with

SOURCE = Path(spawn_workers.__file__).parent
FIELDS = [name for name in (*FLAGS, 'outFile', 'workerCommand', 'workerEach') if not name.islower()]
# In double quotes, a name is a key of JSON or a field of the worker's own input.
BARE_FIELD = re.compile(rf'(?<![\w"])(?:{"|".join(FIELDS)})(?![\w"])')


def bare_fields(code):
    """Yields the line and the name of each input field that a sentence in this code spells out."""
    tree = ast.parse(code)
    docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        is_text = isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings
        if is_text and ' ' in node.value:
            yield from ((node.lineno, name) for name in BARE_FIELD.findall(node.value))


def test_the_scan_finds_sentences_and_nothing_else():
    code = '''"""Uses batchSize."""
a = {'batchSize': f'Raise {setting("batchSize")}, or its field "outputDatasetId".'}
b = f'{count} is too many: lower batchSize.'
'''
    assert list(bare_fields(code)) == [(3, 'batchSize')]


def test_no_message_spells_out_an_input_field():
    files = [path for path in SOURCE.rglob('*.py') if path.relative_to(SOURCE).parts[0] not in ('runner', 'worker')]
    found = [
        f'{path.relative_to(SOURCE)}:{line} {name}' for path in files for line, name in bare_fields(path.read_text())
    ]
    assert not found, '\n'.join(found)


@pytest.mark.parametrize(
    ('naming', 'count', 'memory'),
    [
        (str, 'workerCount: ', 'workerOptions.memoryMbytes: '),
        (as_flag, '--workers: ', 'memoryMbytes in --worker-options: '),
        (as_keyword, 'worker_count: ', 'memoryMbytes in worker_options: '),
    ],
)
def test_a_bad_value_is_named_as_the_user_typed_it(naming, count, memory):
    context = copy_context()
    context.run(name_settings_with, naming)
    with pytest.raises(JobError, match=f'^{memory}.* {count}'):
        context.run(Settings.parse, {'workerCount': 0, 'workerOptions': {'memoryMbytes': 'much'}})
