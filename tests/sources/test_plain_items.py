import json

import pytest

from spawn_workers.errors import JobError
from spawn_workers.sources import RecordReader, read_inline

TYPED = ['term', '007', '#travel', 'Vienna, Austria', '"exact phrase"', 'a.test', 'a\\b  c', '1e3', 'term']


def texts(rows):
    return [row['text'] for row in rows]


@pytest.mark.parametrize(
    ('name', 'content'),
    [
        ('terms.txt', '\r\n\r\n'.join(TYPED)),
        ('terms.json', json.dumps(TYPED)),
        ('terms.json', json.dumps({'queries': TYPED, 'maxItems': 3})),
        ('terms.json', json.dumps([{'q': text} for text in TYPED])),
        ('terms.jsonl', '\n'.join(map(json.dumps, TYPED))),
        ('terms.csv', '\n'.join(['Search term', *('"' + text.replace('"', '""') + '"' for text in TYPED)])),
    ],
)
def test_text_arrives_as_typed(read, name, content):
    assert read(content, name=name, plain=True) == [{'text': text} for text in TYPED]


@pytest.mark.parametrize('content', ['[12, 34]', '12\n34\n', '{"ids": [12, 34]}'])
def test_numbers_become_text(read, content):
    assert texts(read(content, plain=True)) == ['12', '34']


@pytest.mark.parametrize(('name', 'separator'), [('list.csv', ';'), ('list.txt', '\t')])
def test_several_columns_are_asked_about(read, notices, name, separator):
    content = 'zip;method\n01234;post\n;get\n'.replace(';', separator) + f'5{separator}x\n'
    with pytest.raises(JobError, match=r'several columns: "zip", "method"\. Set urlColumn'):
        read(content, name=name, plain=True)
    item, skipped, _ = read(f'My zips\n{content}', name=name, plain=True, url_column='ZIP')
    assert item == {'text': '01234', 'userData': {'method': 'post'}}
    assert (skipped.line, skipped.reason) == (4, 'the item is missing')
    assert notices == [f'{name}: took the column "zip".']


def test_a_first_row_that_may_be_a_header_is_asked_about_and_both_answers_work(read):
    options = {'content': 'Company\nAcme, Inc.\nGlobex\n', 'name': 'list.csv', 'plain': True}
    with pytest.raises(JobError, match='"Company" may be a header or an item'):
        read(**options)
    assert texts(read(**options, url_column='Company')) == ['Acme, Inc.', 'Globex']
    assert texts(read(**options, url_column='1')) == ['Company', 'Acme, Inc.', 'Globex']
    assert texts(read('007\n008\n', name='ids.csv', plain=True)) == ['007', '008']


@pytest.mark.parametrize('count', [1, 2])
@pytest.mark.parametrize('save', [json.dumps, lambda items: '\n'.join(map(json.dumps, items))], ids=['JSON', 'lines'])
def test_saved_items_read_back_unchanged(read, save, count):
    items = [{'text': ' two\nlines ', 'userData': {'label': 7, 'tags': ['x'], 'text': 't'}}, {'text': '007'}][:count]
    assert read(save(items), plain=True) == items


def test_rows_above_a_header_are_not_lost_in_silence(read):
    options = {'content': '# From 2026\nterm\npizza\n', 'name': 'list.csv', 'plain': True}
    with pytest.raises(JobError, match='"term" may be a header'):
        read(**options)
    above, item = read(**options, url_column='term')
    assert (above.reason, item) == ('the row is above the header', {'text': 'pizza'})


def test_inline_entries_of_every_kind():
    *items, skipped = read_inline(['007', 0, {'text': 'a'}, {'url': 'b'}, '', [1]], url_column=None, plain=True)
    assert texts(items) == ['007', '0', 'a', 'b']
    assert (skipped.line, skipped.reason) == (6, 'not text or a number')


def test_dataset_rows(notices):
    rows = [{'term': 'café', '#debug': 1}]
    reader = RecordReader(rows, source='terms', plain=True, notify=notices.append)
    assert reader.read(rows[0], 1) == {'text': 'café', 'userData': {'#debug': 1}}
    assert notices == ['terms: took the field "term".']


@pytest.mark.parametrize('name', ['terms.txt', 'terms.csv'])
@pytest.mark.parametrize('terms', [['[2024]', '[2025]'], ['[2024]', '5'], ['[2024]', 'true', *['shoe'] * 1500]])
def test_a_text_file_that_only_begins_like_json_is_text(read, notices, name, terms):
    assert texts(read('\n'.join(terms), name=name, plain=True)) == terms
    assert 'is not valid JSON, so it is read as text' in notices[0]
    with pytest.raises(JobError, match='not valid JSON'):
        read('\n'.join(terms), name='terms.json', plain=True)


@pytest.mark.parametrize(('count', 'indent'), [(2, None), (2, 1), (1500, 1), (50_000, None)])
def test_valid_json_in_a_text_file_is_json(read, count, indent):
    terms = ['shoe' * 25] * count
    assert texts(read(json.dumps(terms, indent=indent), name='terms.txt', plain=True)) == terms


def test_json_lines_in_a_text_file_may_have_a_broken_line(read):
    item, skipped = read('{"text": "shoe"}\n{"text"\n', name='terms.txt', plain=True)
    assert (item, skipped.line) == ({'text': 'shoe'}, 2)


def test_one_number_in_brackets_is_json_unless_a_column_is_given(read, notices):
    assert texts(read('[2024]\n', name='terms.txt', plain=True)) == ['2024']
    assert 'set urlColumn to 1' in notices[0]
    assert texts(read('[2024]\n', name='terms.txt', plain=True, url_column='1')) == ['[2024]']
