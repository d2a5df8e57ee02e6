"""The documented inputs, judged by Apify's own validator."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from pydantic import ValidationError

from spawn_workers.apify_api import input_schema
from spawn_workers.settings import Settings

ROOT = Path(__file__).parents[2]
SCHEMA = json.loads((ROOT / 'INPUT_SCHEMA.json').read_text())
VALIDATE = """
    const { validateInputSchema, validateInputUsingValidator } = require('@apify/input_schema');
    const Ajv = require('ajv/dist/2019');
    const [schema, inputs] = JSON.parse(require('fs').readFileSync(0));
    validateInputSchema(new Ajv({ strict: false }), schema);
    const validator = new Ajv({ strict: false, unicodeRegExp: false }).compile(schema);
    const refusals = (input) => validateInputUsingValidator(validator, schema, input).map((each) => each.message);
    console.log(JSON.stringify(inputs.map(refusals)));
"""


@pytest.fixture
def refusals(apify_cli):
    def validate(*inputs, schema=SCHEMA):
        """Return the first complaint about each input that has one."""
        given = json.dumps([schema, inputs])
        told = subprocess.check_output(['node', '-e', VALIDATE], input=given, cwd=apify_cli.parents[2], text=True)
        return [each[0] for each in json.loads(told) if each]

    return validate


def test_the_prefill_and_the_defaults_are_taken(refusals):
    fields = SCHEMA['properties'].items()
    assert not refusals(*({name: each[key] for name, each in fields if key in each} for key in ('prefill', 'default')))


def test_null_is_taken_for_every_field(refusals):
    assert not refusals(dict.fromkeys(SCHEMA['properties'].keys() - {'abortWorkersOf'}))


def test_the_form_takes_no_value_that_the_code_refuses(refusals):
    values = {
        **dict.fromkeys(('integer', 'number'), (-1, 0, 0.00001, 0.5, 1, 101, 127, 10_001, 32_769)),
        'string': ('other',),
        'array': ([7], ['']),
    }
    fields = {name: field for name, field in SCHEMA['properties'].items() if name != 'inputUrls'}
    refused = []
    for given in ({name: value} for name, field in fields.items() for value in values.get(field['type'], ())):
        try:
            Settings.model_validate(given)
        except ValidationError:
            refused.append(given)
    assert {'maxCostUsd': 0} in refused and {'outputMode': 'other'} in refused
    assert len(refusals(*refused)) == len(refused)


def test_the_inputs_in_the_manual_are_taken(refusals):
    pages = '\n'.join(
        page.read_text() for page in [ROOT / 'README.md', ROOT / '.actor/README.md', *(ROOT / 'docs').rglob('*.md')]
    )
    blocks = [json.loads(block) for block in re.findall(r'```json\n(\{.*?)```', pages, re.DOTALL)]
    inputs = [block for block in blocks if block.keys() & {'inputUrls', 'workerActorId'}]
    assert any('inputUrls' in each for each in inputs)
    assert not refusals(*inputs)


@pytest.mark.parametrize('entry', ['https://shop.test/a', {'url': 'shop.test'}, {'text': 'tea'}])
def test_what_the_manual_offers_only_on_your_machine_is_refused(entry, refusals):
    assert refusals({'inputUrls': [entry]})


def test_our_check_of_a_workers_input_agrees_that_an_enum_takes_no_null(refusals):
    field = {'title': 'A', 'description': 'A.', 'type': 'string', 'editor': 'select', 'enum': ['a'], 'nullable': True}
    schema = SCHEMA | {'properties': {'mode': field}}
    assert refusals({'mode': None}, schema=schema)
    assert input_schema.problems(schema, {'mode': None})
