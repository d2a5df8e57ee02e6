"""Finds the items and the rows that have a given URL or text, quickly enough for a million of them.

Normalising a URL is slow, so cheap tests of its words come first. A word is a run of ASCII letters and digits.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar
from urllib.parse import unquote

from ...apify_api.runs import Json
from ...reports.masking import mask_text
from ...results.formats.json_rows import parse_row
from ...rows.names import normalised
from ...runner.secrets import MASK

T = TypeVar('T')
BLOCK_CHARS = 1_000_000

_WORD = re.compile('[A-Za-z0-9]+')
_PATH_AND_QUERY = re.compile(r'https?://[^/?#]*([^#]*)', re.IGNORECASE)


class Query:
    """A URL or text to look for."""

    def __init__(self, text: str) -> None:
        self.text = text
        lacks_scheme = '://' not in text and '.' in text.partition('/')[0]
        url = f'https://{text}' if lacks_scheme else text
        self._normalised_forms = {normalised(text), normalised(url)}
        self._url_words = _words_of_url(url)
        words = _WORD.findall(text) if '://' not in url else self._url_words or []
        # The last word is often the rarest, so it is tried first.
        self._word_patterns = [_whole_word(word) for word in reversed(words) if _whole_word(word).search(text)]

    def best_matches(self, candidates: Iterable[tuple[T, str]]) -> list[tuple[T, str]]:
        """Return the candidates whose names match exactly or, if none does, those that match once normalised."""
        matches = [(candidate, name) for candidate, name in candidates if self.matches(name)]
        return [(candidate, name) for candidate, name in matches if name == self.text] or matches

    def matches(self, name: str) -> bool:
        """Return whether a name is the text, or differs only as after a redirect, or by the masking of its secrets."""
        if name == self.text or (MASK in self.text and mask_text(name) == self.text):
            return True
        words = _words_of_url(name)
        if words is not None and self._url_words is not None and sorted(words) != sorted(self._url_words):
            return False
        return normalised(name) in self._normalised_forms

    def rows_in(self, path: Path, names_of: Callable[[Json], Iterable[str | None]]) -> list[tuple[Json, str]]:
        """Return the best matches among the rows of a JSON Lines file, each with the name that matched."""
        if not path.exists():
            return []
        # Most rows spell the text as it is, and finding those needs no other row to be parsed.
        quoted = f'"{self.text}"'
        rows = _rows(path, lambda lines: [index for index, line in enumerate(lines) if quoted in line])
        if exact := [(row, self.text) for row in rows if self.text in names_of(row)]:
            return exact
        return self.best_matches(
            (row, name)
            for row in _rows(path, self.with_all_words)
            for _, name in self.best_matches((None, each) for each in names_of(row) if each)[:1]
        )

    def with_all_words(self, texts: list[str]) -> Iterable[int]:
        """Return the indexes of the texts that have every word of the query, plain or escaped."""
        indexes: Iterable[int] = range(len(texts))
        for pattern in self._word_patterns:
            indexes = [index for index in indexes if pattern.search(texts[index])]
        return indexes


def _rows(path: Path, choose: Callable[[list[str]], Iterable[int]]) -> Iterator[Json]:
    """Yield the rows at the indexes that `choose` returns for each block of a file's lines."""
    with path.open(encoding='utf-8', errors='surrogateescape', newline='\n') as file:
        while lines := file.readlines(BLOCK_CHARS):
            for index in choose(lines):
                with suppress(ValueError):  # A running job may be writing this very line.
                    yield parse_row(lines[index].encode(errors='surrogateescape'))


def _words_of_url(url: str) -> list[str] | None:
    """Return the words of a URL's path and query, or None if it is no URL or has segments such as `..`."""
    if not (found := _PATH_AND_QUERY.match(url)) or '/.' in found[1]:
        return None
    return _WORD.findall(unquote(found[1]))


def _whole_word(word: str) -> re.Pattern[str]:
    r"""Return a pattern for a word on its own, or after an escape of a URL or of JSON: `%20`, `\n` or `\u00e9`."""
    after_break = rf'(?<![A-Za-z0-9]{word})|(?<=%..{word})|(?<=\\.{word})|(?<=\\u....{word})'
    return re.compile(f'{word}(?![A-Za-z0-9])(?:{after_break})')
