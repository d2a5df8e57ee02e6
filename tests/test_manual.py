"""The manual's links and tables. `end_to_end/test_documented_examples.py` runs its examples."""

import re

import pytest
from support.manual import PAGES, anchors_of

from spawn_workers.settings import Settings


def test_the_reference_has_every_input():
    listed = set(re.findall(r'^\| `(\w+)`', PAGES['reference.md'].read_text(), re.MULTILINE))
    assert {field.alias for field in Settings.model_fields.values()} <= listed


def test_the_readme_lists_every_page():
    listed = re.findall(r'^\| \[.*?\]\(docs/(.*?)\)', PAGES['README.md'].read_text(), re.MULTILINE)
    assert sorted(['README.md', *listed]) == sorted(PAGES)


@pytest.mark.parametrize('name', PAGES)
def test_links_lead_somewhere(name):
    page = PAGES[name]
    for path, anchor in re.findall(r'\]\((?!https?:)([^)#]*)#?([^)]*)\)', page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            assert anchor in anchors_of(target), path
