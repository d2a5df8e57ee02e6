"""Formats counts, times, amounts of money and reasons for messages."""

import re

_DETAILS = re.compile(
    r'https?://\S+'
    r'|(?<![\w.])/[^\s\'")]*'  # Paths.
    r'|(?<=host=\')[^\']*|(?<=port=)\d+|[\w.-]+\.\w+:\d+|\b\d+(?:\.\d+){3}\b(?:\', \d+)?'  # Hosts and ports.
    r'|\b0x[0-9a-f]+|\b[0-9a-f]{12,}\b|\b\d+\.\d+|\b\d{4,}\b'  # Addresses in memory, ids and times.
    r'|(?<=\W\')[\w-]*\d[\w-]*(?=\')'  # Quoted keys and codes.
)


def count_of(count: int, noun: str) -> str:
    return f'{count:,} {noun}{"" if count == 1 else "s"}'


def duration(secs: float) -> str:
    if secs < 100:
        return f'{secs:.0f} s' if secs >= 1 else f'{secs:.1f} s'
    if secs < 600:
        return f'{round(secs) // 60} min {round(secs) % 60} s'.removesuffix(' 0 s')
    return f'{secs / 60:.0f} min' if secs < 6000 else f'{secs / 3600:.1f} h'


def usd(amount: float) -> str:
    return f'${amount:,.2f}' if amount >= 0.1 or not amount else f'${max(amount, 0.0001):.4f}'


def without_details(reason: str) -> str:
    """Return a reason without its URLs, ids and the like, so that reasons of one kind are equal."""
    return _DETAILS.sub('…', reason).removeprefix('… ').rstrip('.')
