"""Finds the items and the rows that have a given URL or text, quickly enough for a million of them."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from yarl import URL

from ...api.runs import Json
from ...items.names import loose
from ...reports.masking import MASK, mask_text
from ..row_formats.json_rows import parse_row

T = TypeVar('T')
BLOCK_BYTES = 1_000_000


class Query:
    """A URL or text to look for."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._loose_forms = {loose(text), loose(f'https://{text}')}  # A URL may be typed without its scheme.
        self._words = _words_in_any_spelling(text)

    def matches_loosely(self, name: str) -> bool:
        """Return whether a name differs only as after a redirect, or only by the masking of its secrets."""
        return loose(name) in self._loose_forms or (MASK in self.text and mask_text(name) == self.text)

    def best_matches(self, candidates: Iterable[tuple[T, str]]) -> list[tuple[T, str]]:
        """Return those of some named things that match exactly or, if none does, those that match loosely."""
        candidates = list(candidates)
        exact = [(thing, name) for thing, name in candidates if name == self.text]
        return exact or [(thing, name) for thing, name in candidates if self.matches_loosely(name)]

    def candidates_among(self, names: list[str]) -> list[int]:
        """Return the places of the names that could match. This is far quicker than normalising them all."""
        places: Iterable[int] = range(len(names))
        for word in self._words:
            places = [place for place in places if word in names[place]]
        return list(places)

    def rows_in(self, path: Path, names_of: Callable[[Json], Iterable[str | None]]) -> list[tuple[Json, str]]:
        """Return the best matches among the rows of a JSON Lines file, each with the name that matched."""
        named = (
            (row, name)
            for row in self._candidate_rows(path)
            for _, name in self.best_matches((None, each) for each in names_of(row) if each)[:1]
        )
        return self.best_matches(named)

    def _candidate_rows(self, path: Path) -> Iterator[Json]:
        if not path.exists():
            return
        with path.open('rb') as file:
            while lines := file.readlines(BLOCK_BYTES):
                for word in map(str.encode, self._words):
                    lines = [line for line in lines if word in line]
                for line in lines:
                    with suppress(ValueError):  # A running job may be writing this very line.
                        yield parse_row(line)


def _words_in_any_spelling(text: str) -> list[str]:
    """Return the words that every matching name has, also as JSON. The last word, often the rarest, comes first."""
    if text[:4].lower() == 'http' or '.' in text.partition('/')[0]:
        try:
            url = URL(text if '://' in text else f'https://{text}')
        except ValueError:
            return []
        # Such text may be no URL at all, so a word counts only if the text has it too.
        parts = ' '.join([url.path, *url.query.keys(), *url.query.values()])
        return [word for word in reversed(re.findall('[A-Za-z0-9]+', parts)) if word in text]
    return list(reversed(re.findall('[A-Za-z0-9]+', text)))
