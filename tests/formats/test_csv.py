"""A CSV that is spelt by the column is what Python's own writer would make of it."""

import csv
import io

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from spawn_workers.results.formats import csv_rows
from spawn_workers.results.formats.tables import cell_text

TEXTS = st.text('a1",\0\r\n\t \xa0\'=+-@\uff1d\uff0b\uff0d\uff20', max_size=3)
NESTED = st.lists(st.sampled_from(['\0', '"', 'é', 1e22]), max_size=4) | st.dictionaries(TEXTS, TEXTS, max_size=2)
KINDS = [TEXTS, NESTED, st.integers() | st.floats(), st.booleans(), TEXTS | st.none()]
COLUMNS = st.one_of([st.lists(kind, min_size=3, max_size=3) for kind in (*KINDS, st.one_of(KINDS))])


def escaped(value):
    if type(value) in (int, float):
        return value
    return f"'{text}" if csv_rows._FORMULA.match(text := cell_text(value)) else text


@settings(max_examples=300, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(COLUMNS, COLUMNS)
def test_cells_are_spelt_as_the_csv_module_spells_them(write, tmp_path, a, b):
    (path := tmp_path / 'rows.csv').unlink(missing_ok=True)
    records = list(zip(a, b, strict=True))
    changes = write(path, [{'a': first, 'b': second} for first, second in records])
    writer = csv.writer(expected := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(escaped, record) for record in ['ab', *records])
    assert path.read_bytes().decode('utf-8-sig') == expected.getvalue()
    assert changes.escaped_cells == sum(escaped(value) != value for value in a + b if isinstance(value, str))
