"""Reads the pages of the manual, and follows the examples in them."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = {page.name: page for page in [ROOT / 'README.md', *sorted((ROOT / 'docs').rglob('*.md'))]}
_FENCE = re.compile(
    r'^ *(?P<fence>```+|~~~+)(?P<language>[^\n]*)\n(?P<text>.*?)^ *(?P=fence)$', re.DOTALL | re.MULTILINE
)


@dataclass(frozen=True)
class Block:
    """A fenced block of a page."""

    page: str
    heading: str
    """The last heading above it."""
    language: str
    text: str
    file: str | None
    """The name that the sentence before it gives, as in "Save this as `pages.py`"."""


class Examples:
    """The blocks of some sections, with a part of the tests' site in place of example.com."""

    def __init__(self, sections, base_url, folder, shell):
        page, *headings = sections
        self.unused = [block for block in blocks_of(page) if block.heading in headings]
        assert {block.heading for block in self.unused} == set(headings)
        self.base_url, self._folder, self._shell = base_url, folder, shell

    def take(self, language):
        """Return the text of the next block in this language."""
        return self._use(next(block for block in self.unused if block.language == language))

    def save_files(self):
        """Save the blocks that the page tells its reader to save."""
        for block in [block for block in self.unused if block.file]:
            path = self._folder / block.file
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(self._use(block))

    def run(self):
        """Do what the page says: save its files, and run its commands. Each must succeed."""
        self.save_files()
        finished = []
        while any(block.language == 'sh' for block in self.unused):
            for line in self.take('sh').splitlines():
                finished.append(done := self._shell(line))
                assert done.returncode == 0, line + done.stdout + done.stderr
        return finished

    def _use(self, block):
        self.unused.remove(block)
        return block.text.replace('https://example.com', self.base_url)


def blocks_of(page: str) -> list[Block]:
    text = PAGES[page].read_text()
    blocks, heading, prose_start = [], '', 0
    for fenced in _FENCE.finditer(text):
        prose, prose_start = text[prose_start : fenced.start()], fenced.end()
        if headings := _headings_in(prose):
            heading = headings[-1]
        last_paragraph = prose.strip().split('\n\n')[-1]
        saved = re.search(r'[Ss]ave\s+(?:this|it)\s+as\s+`([^`]+)`', last_paragraph)
        blocks.append(Block(page, heading, fenced['language'], fenced['text'], saved and saved[1]))
    return blocks


def anchors_of(page: Path) -> list[str]:
    """The anchors that GitHub gives to a page's headings."""
    headings = _headings_in(_FENCE.sub('', page.read_text()))
    return [re.sub(r'[^\w-]', '', heading.lower().replace(' ', '-')) for heading in headings]


def _headings_in(prose: str) -> list[str]:
    return re.findall(r'^#+ (.*)', prose, re.MULTILINE)
