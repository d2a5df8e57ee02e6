"""The rows in a command's output, however it is laid out and however it arrives."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spawn_workers.emulator.runs.json_stream import JsonStream

A, B = {'url': 'a', 'offers': [{'price': 1}, {'price': 2}]}, {'url': 'ž "NaN" {', 'tags': []}
LINES = f'{json.dumps(A)}\n{json.dumps(B, ensure_ascii=False)}\n'
INDENTED = f'{json.dumps(A, indent=2)}\n{json.dumps(B, indent=2)}\n'


def read(output, size):
    """Return the rows and the other text. The stream is never ended, so a row that waits for that is missing."""
    stream, data = JsonStream(), output.encode()
    pieces = [stream.feed(data[start : start + size]) for start in range(0, len(data), size)]
    rows = [json.loads(row.text) for piece in pieces for row in piece.rows]
    return rows, ''.join(text for piece in pieces for text in piece.text)


@pytest.mark.parametrize('size', [1, 7, 1000])
@pytest.mark.parametrize(
    'output',
    [
        LINES,
        INDENTED,
        INDENTED.replace('\n', '\r\n'),
        LINES.replace('\n', ''),
        json.dumps([A, B]),
        json.dumps([A, B], indent=0),
        json.dumps([A, B], indent='\t') + '\n[]\n',
        f'\x1e{json.dumps(A)}\n\x1e{json.dumps(B)}\n',
    ],
)
def test_any_layout_gives_the_same_rows_at_once(output, size):
    assert read(output, size) == ([A, B], '')


def test_what_is_no_number_becomes_null():
    rows, _ = read('{"a": NaN, "b": [-Infinity, Infinity], "NaN": "\\"NaN"}', 3)
    assert rows == [{'a': None, 'b': [None, None], 'NaN': '"NaN'}]


@pytest.mark.parametrize('size', [1, 1000])
@pytest.mark.parametrize('later', [LINES, INDENTED, json.dumps([A, B], indent=2) + '\n'])
@pytest.mark.parametrize('text', ['[INFO] got {"n": 1}', "{'n': 1}", '"open', '{', '{"body": "{"n": 1}"}'])
def test_other_text_is_no_row_and_swallows_none(text, later, size):
    assert read(f'{text}\n{later}', size) == ([A, B], f'{text}\n')


@given(st.data(), st.sampled_from([LINES, INDENTED]), st.integers(1, 200))
def test_a_value_that_is_cut_off_anywhere_costs_only_itself(data, output, size):
    cut = data.draw(st.integers(1, output.index('}\n{')))
    assert read(f'{output[:cut]}\n{output}', size)[0] == [A, B]


@pytest.mark.parametrize('cut', ['{"url": "ht', '{"n": 1', '{"n": 1, ', '{"n":\n{"m": 1'])
def test_a_row_is_found_on_the_line_of_a_cut_value(cut):
    assert read(cut + LINES, 5)[0] == [A, B]


def test_a_last_row_that_could_have_completed_a_cut_value_comes_when_the_output_ends():
    stream = JsonStream()
    assert not stream.feed(b'{"n":\n{"n": 2}\n').rows
    assert [row.text for row in stream.feed(b'', is_last=True).rows] == ['{"n": 2}']


def test_an_array_on_one_line_may_be_longer_than_a_row():
    rows = [{'n': n, 'text': 'x' * 100_000} for n in range(100)]
    assert read(json.dumps(rows), 65_536) == (rows, '')
