"""The manual's links and tables. `end_to_end/test_documented_examples.py` runs its examples."""

import re

import pytest
from support.manual import PAGES, ROOT, anchors_of

from spawn_workers.reports.records import Failures, Summary
from spawn_workers.settings import Settings

OTHER_PAGES = [ROOT / name for name in ('CHANGELOG.md', 'CONTRIBUTING.md', 'examples/functions/README.md')]


def test_the_reference_has_every_input():
    listed = set(re.findall(r'^\| `(\w+)`', PAGES['settings.md'].read_text(), re.MULTILINE))
    assert {field.alias for field in Settings.model_fields.values()} == listed


def test_the_reference_has_every_field_of_the_records():
    named = set(re.findall(r'`(\w+)`', PAGES['records.md'].read_text()))
    fields = {field.alias for record in (Summary, Failures) for field in record.model_fields.values()}
    assert {name for name in fields if not name.endswith('LeftOut')} <= named


def test_the_readme_lists_every_page():
    listed = re.findall(
        r'\]\(docs/(?:[\w-]+/)?([\w-]+\.md)\)', PAGES['README.md'].read_text().partition('## Manual')[2]
    )
    assert sorted(['README.md', *listed]) == sorted(PAGES)


@pytest.mark.parametrize('page', [*PAGES.values(), *OTHER_PAGES], ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r'\]\((?!https?:)([^)#]*)#?([^)]*)\)', page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            assert anchor in anchors_of(target), path
