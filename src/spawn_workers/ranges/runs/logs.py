"""Reads what a worker says in its log and its status message: progress, limits, and why pages failed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from ...apify_api.runs import parse_timestamp
from ...runner.errors import status_in

LOG_BYTES_MAX = 4_000_000
"""How much of the end of a log is searched for the reasons why items failed."""
LAST_LINES = 10
LINE_CHARS_MAX = 300
REASON_CHARS_MAX = 400
PHRASE_WORDS_MAX = 12
PARENTS_MAX = 4
PUNCTUATION_AFTER_URL = ".,:;)]'"
PROBLEMS_MESSAGE = 'Experiencing problems'
"""Crawlee for JavaScript says this in place of its count for as long as any request has failed lately."""

_CRAWLED = re.compile(r'Crawled (\d{1,12})(?:/(\d{1,12}))? pages, (\d{1,12}) failed')
_FINISHED = re.compile(r'Finished! Total (\d{1,12}) requests: \d+ succeeded, (\d{1,12}) failed')
_FINAL_TABLE = re.compile(r'Final request statistics:.*?requests_finished\W+(\d+).*?requests_failed\W+(\d+)', re.DOTALL)
_ROUTINE = re.compile(r'Crawled \d+\S* pages|current_concurrency =|request statistics:|[│┌└]')
"""Crawlee's progress lines and tables, which would push the cause out of a log's last lines."""
_LIMIT = re.compile(
    r'reached (?:the|its) (?:maxRequestsPerCrawl |page )?limit of \d+ (?:requests (?:per crawl|and will)|pages)'
    r'|closespider_(?:page|item)count|charge limit',
    re.IGNORECASE,
)
_OUT_OF_HEAP = re.compile(r'JavaScript heap out of memory|\bMemoryError')
_TIME = re.compile(r'^\d{4}-\d\d-\d\d[T ][\d:.,]+Z? ?')
_LEVEL = re.compile(r'^.{0,80}?\b(DEBUG|INFO|WARN(?:ING)?|ERROR|CRITICAL|FATAL)\b:?\s*')
_URL = re.compile(r'https?://[^\s"<>]+')
_ERROR_WORDS = re.compile(
    r'error|errno|fail|gave up|ignoring response|exception|timed? ?out|blocked|refused|denied|reset by', re.IGNORECASE
)
_RETRYING = re.compile(r'(?<!gave up )\b(?:retrying|reclaiming|will retry)', re.IGNORECASE)
_RETRY = re.compile(r'\b(?:(?:re)?tr(?:y|ying|ies)|attempt)\b', re.IGNORECASE)
_EXCEPTION = re.compile(r'^[\s|]*(?:[\w.]+\.)?((?:[A-Z]\w*)?(?:Error|Exception)\b(?: \[\w+\])?:.*)')
_REQUEST_JSON = re.compile(r'\s*\(?\{"(?:id|spider)":.*')


@dataclass(frozen=True)
class Count:
    """How far a worker has come, in pages. A crawler that follows links has more pages than items."""

    pages: float
    total: int = 0
    failed: int | None = None
    at: float | None = None
    """When the count was logged."""
    is_final: bool = False

    def items(self, size: int) -> int:
        return int(self.pages * size / max(size, self.total))


def crawlee_count(lines: list[str]) -> Count | None:
    """Return the latest of Crawlee's progress lines, from a status message or a log."""
    for line in reversed(lines):
        if found := _FINISHED.search(line):
            return Count(int(found[1]), int(found[1]), int(found[2]), is_final=True)
        if found := _CRAWLED.search(line):
            return Count(
                int(found[1]) + int(found[3]), int(found[2] or 0), int(found[3]), parse_timestamp(line.split()[0])
            )
    return None


def final_count(lines: list[str]) -> Count | None:
    """Return the totals with which Crawlee ends its log: a line in JavaScript, and a table for each crawl in Python."""
    if tables := [(int(finished), int(failed)) for finished, failed in _FINAL_TABLE.findall('\n'.join(lines))]:
        pages = sum(map(sum, tables))
        return Count(pages, pages, sum(failed for _, failed in tables), is_final=True)
    return count if (count := crawlee_count(lines)) and count.is_final else None


def known_pages(lines: list[str]) -> int | None:
    """Return how many pages the crawler last knew of, done or not."""
    found = next(filter(None, map(_CRAWLED.search, reversed(lines))), None)
    return int(found[2]) if found and found[2] else None


def mentions_limit(lines: list[str]) -> bool:
    return any(map(_LIMIT.search, lines))


def mentions_full_heap(lines: list[str]) -> bool:
    return any(map(_OUT_OF_HEAP.search, lines[-4 * LAST_LINES :]))


def last_lines(lines: list[str]) -> list[str]:
    kept = [line for line in lines if not _ROUTINE.search(line)][-LAST_LINES:] or lines[-1:]
    return [line[:LINE_CHARS_MAX] for line in kept]


@dataclass(frozen=True)
class Message:
    """One message of a log, with the traceback that follows it."""

    level: str | None
    lines: list[str]

    @property
    def is_error(self) -> bool:
        return self.level in ('ERROR', 'CRITICAL', 'FATAL') or any(map(_EXCEPTION.match, self.lines))

    @property
    def is_routine(self) -> bool:
        return bool(_ROUTINE.search(self.lines[0]) or _FINISHED.search(self.lines[0]))

    @property
    def mentions_error(self) -> bool:
        """Whether the message says that something has failed, even if the worker will try that again."""
        words = _URL.sub('…', self.lines[0])
        return self.is_error or (not self.is_routine and bool(_ERROR_WORDS.search(words) or status_in(words)))

    @property
    def is_logged_error(self) -> bool:
        """Whether the message says that the worker has given up on something."""
        return self.mentions_error and not _RETRYING.search(_URL.sub('…', self.lines[0]))

    @property
    def key_line(self) -> str:
        """The line that explains the message: the last exception, or else the first line."""
        found = next(filter(None, map(_EXCEPTION.match, reversed(self.lines))), None)
        return _REQUEST_JSON.sub('', found[1] if found else self.lines[0]).strip()

    @property
    def reason(self) -> str:
        """The key line without URLs, so that it is the same for every page that failed in the same way."""
        return _URL.sub('…', self.key_line).removeprefix('… ')[:REASON_CHARS_MAX]

    def names(self, *, plain: bool) -> list[str]:
        """Return what could name an item in the message: its URLs, or for plain items every short phrase."""
        if not plain:
            urls = [url for line in self.lines for url in _URL.findall(line)]
            return [*urls, *(url.rstrip(PUNCTUATION_AFTER_URL) for url in urls)]
        words = self.lines[0].split()
        lengths = range(1, PHRASE_WORDS_MAX + 1)
        phrases = {' '.join(words[first : first + length]) for first in range(len(words)) for length in lengths}
        return sorted({*phrases, *(phrase.strip('.,:;()[]"\'') for phrase in phrases)})


def messages(lines: list[str]) -> Iterator[Message]:
    """Yield a log's messages. A line with no level joins the warning or error before it, as an indented one does."""
    current = None
    for line in (_TIME.sub('', _TIME.sub('', each)) for each in lines):
        level = None if line[:1].isspace() else _LEVEL.match(line)
        if current and not level and (current.level not in (None, 'DEBUG', 'INFO') or _continues(current, line)):
            current.lines.append(line)
            continue
        if current:
            yield current
        current = Message(level[1] if level else None, [line[level.end() :] if level else line])
    if current:
        yield current


def _continues(message: Message, line: str) -> bool:
    return line[:1].isspace() or (message.lines[0].startswith('Traceback') and message.lines[-1][:1].isspace())


def parents_of(url: str) -> list[str]:
    """Return the URLs of which this may be a further page, the longest first. A site's home page is not among them."""
    address = url.rstrip(PUNCTUATION_AFTER_URL)
    path_at = address.find('/', address.find('//') + 2)
    cuts = [found.start() for found in re.finditer('[/?&]', address) if found.start() > path_at + 1 > 0]
    return [address[:cut] for cut in reversed(cuts[-PARENTS_MAX:])]


def last_progress_line(lines: list[str]) -> str:
    """Return the last message that may show progress: one with a new URL, or with no URL, error or retry."""
    last, urls = '', set[str]()
    for message in messages(lines):
        named = set(_URL.findall(message.lines[0]))
        is_error_or_retry = message.is_error or _ERROR_WORDS.search(message.lines[0]) or _RETRY.search(message.lines[0])
        if named - urls or not (named or is_error_or_retry):
            last = message.lines[0]
        urls |= named
    return last


def last_error(lines: list[str]) -> Message | None:
    return next((message for message in reversed(list(messages(lines))) if message.is_error), None)


def explain(lines: list[str]) -> str | None:
    """Return the line that explains best why a run died."""
    if error := last_error(lines[-200:]):
        return error.key_line[:LINE_CHARS_MAX]
    last = [message for message in messages(last_lines(lines)[-1:]) if message.level not in ('DEBUG', 'INFO')]
    return last[0].key_line[:LINE_CHARS_MAX] if last else None
