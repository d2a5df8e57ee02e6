import pytest

from spawn_workers.cli.terminal import BAR_WIDTH, bar
from spawn_workers.environment import Progress
from spawn_workers.wording.text import escape_controls


def test_no_escape_reaches_the_terminal():
    assert escape_controls('é\x1b]0;x\x07\r\x9b2J\u202e\ud800\n') == 'é\\x1b]0;x\\x07\\r\\x9b2J\\u202e\\ud800\n'


@pytest.mark.parametrize(('done', 'missing', 'is_full'), [(10**6, 0, True), (10**6, 1, False), (10**6 - 1, 0, False)])
def test_the_bar_is_all_green_only_when_every_item_gave_rows(done, missing, is_full):
    drawn = bar(Progress(done, 10**6, '', '', missing))
    green = sum(span.end - span.start for span in drawn.spans if span.style == 'green')
    assert (len(drawn), green == BAR_WIDTH) == (BAR_WIDTH, is_full)
