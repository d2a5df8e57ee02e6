import json

import pytest

from spawn_workers.errors import JobError
from spawn_workers.sources import RecordReader, SkippedRow, limits, read_inline

A, B = 'https://a.test/x', 'https://b.test/é'


@pytest.mark.parametrize(
    'text',
    [
        json.dumps([A, None, {'url': B}, {}]),
        json.dumps([{'Link': A}, {'Link': B}]),
        json.dumps({'globs': [{'glob': f'{A}/*'}], 'startUrls': [{'url': A}, {'url': B}], 'tags': ['x']}),
        json.dumps({'data': {'total': 2, 'items': [{'URL': A}, {'url': B}]}}, indent=2),
        f'\ufeff// Mine\r\n["{A}",\r\n"{B}"]',
        f'// Mine\n{{"url": "{A}"}}\n\n{{"url": "{B}"}}',
        json.dumps({'startUrls': [A, B], 'allowedDomains': ['a.test']}),
        json.dumps({'pseudoUrls': [A], 'excludes': [A], 'startUrls': [A, B]}),
        json.dumps({'domains': ['a.test/x', 'b.test/é']}),
        f'{json.dumps(A)}\n{json.dumps(B)}\n',
    ],
)
def test_shapes(read, text):
    assert read(text) == [{'url': A}, {'url': B}]


@pytest.mark.parametrize('template', ['{}', '[{}]'])
def test_other_fields_become_user_data_that_crawlee_accepts(read, template):
    record = f'{{"url": "{A}", "id": {10**30}, "price": 1.5, "far": 1e999, "label": 7, "tags": ["x"]}}'
    user_data = {'id': 10**30, 'price': 1.5, 'far': None, 'label': '7', 'tags': ['x']}
    assert read(template.format(record)) == [{'url': A, 'userData': user_data}]


def test_a_single_record_is_not_taken_for_a_list_of_domains(read):
    assert read(json.dumps({'link': A, 'tags': ['b.test']})) == [{'url': A, 'userData': {'tags': ['b.test']}}]


def test_skipped_entries_have_their_lines(read):
    rows = read(json.dumps([A, 'oops', {'name': 'Cy', 'headers': {'key': 'secret'}}, {'requestsFromUrl': B}], indent=1))
    assert [(row.line, row.text) for row in rows[1:]] == [(3, 'oops'), (4, '{"name": "Cy"}'), (10, 'requestsFromUrl')]


def test_a_broken_line_of_json_lines_costs_only_itself(read):
    first, broken, deep, last = read(f'{{"url": "{A}"}}\n{{"url": \n{"[" * 5000}\n{{"url": "{B}"}}\n')
    assert [first, last] == [{'url': A}, {'url': B}]
    assert (broken.line, deep.line, len(deep.text)) == (2, 3, 200)
    assert 'nested' in deep.reason


def test_url_column_chooses_among_arrays(read):
    text = json.dumps({'done': [A], 'todo': [B]})
    with pytest.raises(JobError, match=r'several lists of URLs: "done", "todo"'):
        read(text)
    assert read(text, url_column='TODO') == [{'url': B}]
    assert read(text, url_column='done') == [{'url': A}]


def test_a_document_on_one_line_may_be_longer_than_a_row(read):
    urls = [f'{A}/{"é" * 1000}{number}' for number in range(2500)]
    assert read(json.dumps(urls, ensure_ascii=False)) == [{'url': url} for url in urls]


@pytest.mark.parametrize(
    ('text', 'message'),
    [
        pytest.param(f'[\n"{A}"\n"{B}"]', 'line 3: not valid JSON', id='comma'),
        pytest.param(f'["{A}", "{B}"', 'not valid JSON', id='cut short'),
        pytest.param('[]', 'no array of URLs', id='empty'),
        pytest.param('[' * 100_000, 'nested more than 100', id='deep'),
        pytest.param(f'["{"x" * (limits.ROW_CHARS_MAX + 50_000)}"]', 'entry is longer', id='long'),
        pytest.param(f'["{A}", {"9" * 5000}]', 'out of range', id='long number'),
    ],
)
def test_refusals_name_the_cause(read, text, message):
    with pytest.raises(JobError, match=message):
        read(text)


def test_dataset_rows():
    rows = [{'title': 'T', 'link': A}, {'title': None}, {'link': 5}]
    reader = RecordReader(rows, source='shop', url_column=None)
    assert reader.column == 'link'
    assert [reader.read(row, line) for line, row in enumerate(rows, 1)] == [
        {'url': A, 'userData': {'title': 'T'}},
        None,
        SkippedRow('shop', 3, '5', 'not a valid http:// or https:// URL'),
    ]
    with pytest.raises(JobError, match='shop has URLs in several columns'):
        RecordReader([{'link': A, 'image': B}], source='shop', url_column=None)


def test_brackets_in_a_text_are_no_nesting(read):
    record = {'url': A, 'note': '"[' * 200}
    assert read(f'{json.dumps(record)}\n' * 2) == [{'url': A, 'userData': {'note': record['note']}}] * 2


def test_a_whole_number_has_a_limit_of_digits(read):
    fits, too_long = read(''.join(f'{{"url": "{A}", "n": {"9" * digits}}}\n' for digits in (4300, 4301)))
    assert (fits['url'], too_long.line) == (A, 2)


@pytest.mark.parametrize(
    'save', [json.dumps, lambda rows: '\n'.join(map(json.dumps, rows)), lambda rows: json.dumps({'docs': rows})]
)
def test_url_column_takes_a_dotted_path(read, save):
    rows = [{'meta': {'source': A, 'logo': B}}, {'meta': {'Source': B}}, {'meta': 5}]
    *items, skipped = read(save(rows), url_column='meta.source')
    assert items == [{'url': A, 'userData': rows[0]}, {'url': B, 'userData': rows[1]}]
    assert skipped.reason == 'the URL is missing'
    assert read(save(rows), url_column='meta.source', plain=True)[0]['text'] == A


def test_a_dotted_path_applies_to_inline_entries_that_have_a_url():
    assert next(read_inline([{'url': B, 'meta': {'source': A}}], url_column='meta.source'))['url'] == A


def test_a_field_with_a_dot_in_its_name_comes_before_a_nested_one():
    row = {'meta': {'source': B}, 'meta.source': A}
    assert RecordReader([row], source='docs', url_column='meta.source').read(row, 1)['url'] == A
