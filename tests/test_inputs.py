import json
from pathlib import Path

import pytest

from spawn_workers.errors import JobError
from spawn_workers.settings import Settings

ROOT = Path(__file__).parents[1]
SCHEMA = json.loads((ROOT / 'INPUT_SCHEMA.json').read_text())
FORM = {name: field for name, field in SCHEMA['properties'].items() if name != 'abortWorkersOf'}
MINIMAL = {'inputUrlsDatasetId': 'urls', 'workerActorId': 'me/worker'}


def test_the_form_and_the_model_have_the_same_fields():
    model = Settings.model_json_schema()['properties']
    assert FORM.keys() == model.keys()
    assert 'required' not in SCHEMA
    for name, field in FORM.items():
        ours = model[name] | model[name].get('anyOf', [{}])[0]
        assert [field.get(key) for key in ('minimum', 'maximum')] == [ours.get(key) for key in ('minimum', 'maximum')]
        assert 'exclusiveMinimum' not in ours, f'The form cannot express the limit of {name}.'
        assert set(field.get('enumSuggestedValues', ())) == set(ours.get('enum', ()))  # With `enum`, null is refused.
        assert (field['type'], field['nullable']) == (ours.get('type', 'object'), True), name
        if name in ('splitStrategy', 'outputMode', 'maxRetries', 'isolateFailures'):
            assert not field.keys() & {'default', 'prefill'}, f'Apify would fill in {name} for every kind of call.'
        elif name not in ('workerOptions', 'secretWorkerInput'):
            assert field.get('default') == ours.get('default'), name


def test_the_form_opens_with_twelve_fields():
    shown = [field for field in FORM.values() if field.get('editor') != 'hidden']
    assert ['sectionCaption' in field for field in shown].index(True) == 12


def test_null_and_blank_mean_not_given():
    blank = dict.fromkeys(FORM) | {'inputUrls': [], 'workerTaskId': '', 'inputFile': ' '}
    assert Settings.parse(blank | MINIMAL).model_dump() == Settings.parse(MINIMAL).model_dump()


def test_a_misspelt_field_is_pointed_out():
    [warning] = Settings.parse(MINIMAL | {'workersCount': 3}).warnings()
    assert 'Did you mean workerCount?' in warning


@pytest.mark.parametrize(
    ('given', 'message'),
    [
        (None, 'No URLs were given'),
        ([1], 'must be a JSON object'),
        (MINIMAL | {'workerActorId': None}, 'No worker was given'),
        (MINIMAL | {'inputFile': 'https://lists.test/a'}, 'inputFile and inputUrlsDatasetId are set'),
        (MINIMAL | {'outputMode': 'once'}, "outputMode: Input should be 'shared' or 'exactlyOnce'"),
        (MINIMAL | {'workerOptions': {'memory': 1000}}, 'power of 2'),
        (MINIMAL | {'isolateFailures': True, 'outputMode': 'shared'}, 'set outputMode to exactlyOnce'),
        (MINIMAL | {'inputItems': ['tea']}, 'inputItems and inputUrlsDatasetId are set'),
        (MINIMAL | {'fireAndForget': True, 'uniqueBy': ['id']}, 'turn it off, or drop uniqueBy'),
        (MINIMAL | {'minWorkers': 3}, 'rising order'),
        (MINIMAL | {'fireAndForget': True, 'maxRetries': 1}, 'or drop maxRetries'),
        (MINIMAL | {'uniqueBy': ['id', 7]}, 'uniqueBy, entry 2: Input should be a valid string'),
        (MINIMAL | {'token': ['s3cret']}, 'token: Input should be'),
    ],
)
def test_bad_input_names_the_field(given, message):
    with pytest.raises(JobError, match=message) as caught:
        Settings.parse(given)
    assert 's3cret' not in str(caught.value)


def test_field_names_are_stripped():
    fields = {'outputMode': 'exactlyOnce', 'uniqueBy': [' id', 'a.b '], 'requiredFields': [' title ']}
    settings = Settings.parse(MINIMAL | fields)
    assert (settings.unique_by, settings.required_fields) == (['id', 'a.b'], ['title'])
