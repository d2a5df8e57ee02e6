"""Looks for keys and passwords in the files that go into an Actor. The scan is offline.

detect-secrets knows the formats of many services. Its searches by keyword and by entropy miss most ways of writing a
key in Python, and take selectors and hashes for keys. So here a value must have a secret's name, and look like one.
"""

import re
from collections.abc import Iterator, Mapping

from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class
from detect_secrets.filters.allowlist import is_line_allowlisted
from detect_secrets.filters.heuristic import is_non_text_file, is_potential_uuid, is_sequential_string
from detect_secrets.plugins.base import BasePlugin, RegexBasedDetector
from detect_secrets.plugins.high_entropy_strings import Base64HighEntropyString
from detect_secrets.util.code_snippet import get_code_snippet

from ...errors import JobError

LINES_SHOWN_MAX = 10
_NOT_SECRETS = ('Public IP (ipv4)', 'Artifactory Credentials')
"""The detectors that are not used. Artifactory's matches many ordinary words in capitals."""
_OTHER_FORMATS = re.compile(r'\bapify_(?:api|proxy)_\w{16}|\bAIza[\w-]{35}|\b(?:sk|github_pat)[-_][\w-]*\d[\w-]{19}')
_LOGIN_NAME = r'pass(?:word|wd|phrase)|pwd|(?<![a-z])(?:pass|pw)|secret(?:_?key)?'
_KEY_NAME = rf'{_LOGIN_NAME}|key|token|auth(?:orization)?|cookie|credential|sess(?:ion)?(?:_?id)?|bearer'
_QUOTED = r"""[rbf]?(?:"{3}|'{3}|["'])(?P<value>[^"'\n]+)"""
_GIVEN = (
    r"""["'\])]{0,3}(?: *:[\w\[\]|., ]{1,40}?(?==))?\s*(?P<sign>==?|[:,]|or\b)\s*(?:default *= *)?[(\[]?\s*""" + _QUOTED
)
"""What lies between a name and its value: in an assignment, a dict, a call, or the default of a variable."""
_NAMED_PASSWORD = re.compile(rf'(?:{_LOGIN_NAME}){_GIVEN}', re.IGNORECASE)
_LOGIN = re.compile(rf"""(?:auth|login)["']?\s*[=:]?\s*\(\s*[^,()]+(?P<sign>,)\s*{_QUOTED}""", re.IGNORECASE)
_NAMED_KEYS = [
    re.compile(rf'(?:{_KEY_NAME})s?(?:_(?!url|uri|path|file|name)[a-z0-9]+|\d)?{_GIVEN}', re.IGNORECASE),
    re.compile(rf"""(?:{_KEY_NAME})(?:=|: | = )(?P<value>[\w.~%+/=-]+)(?=[&;"'\s]|$)""", re.IGNORECASE),  # In a text.
    re.compile(r"""\b(?:Bearer|Basic|Token) (?:["'] *\+ *["'])?(?P<value>[\w.~+/=-]+)"""),
]
_PLACEHOLDER = re.compile(
    r'pass(?:word|wd|$)|pwd|secret|token|your|example|change_?me|xxx|[{<].*[}>]|%[s(]|^[$#./]|^\W*$|\[.*\]|://',
    re.IGNORECASE,
)
_VARIABLE_NAME = re.compile('[A-Z]+(?:_[A-Z0-9]+)+|[a-z]+(?:[_.][a-z]+)+')


def check_for_keys(files: Mapping[str, bytes]) -> None:
    """Refuse files that seem to hold a secret. The error names their lines, and quotes none."""
    locations = [
        f'line {number} of {name}'
        for name in sorted(files)
        if not is_non_text_file(name)
        for number in lines_with_keys(name, files[name].decode(errors='replace'))
    ]
    if locations:
        more = f', and {len(locations) - LINES_SHOWN_MAX:,} more' if len(locations) > LINES_SHOWN_MAX else ''
        raise JobError(
            'A key or a password seems to be written in the code, and would be uploaded with the Actor: '
            f'{", ".join(locations[:LINES_SHOWN_MAX])}{more}. Read it from `context.params` or `os.environ`. '
            'If it is no secret, end its line with `# pragma: allowlist secret`.'
        )


def lines_with_keys(name: str, text: str) -> list[int]:
    lines = text.replace('\r\n', '\n').split('\n')
    numbers = {*_lines_with_known_formats(lines), *(text.count('\n', 0, at) + 1 for at in _named_secrets(text))}
    return sorted(
        each for each in numbers if not is_line_allowlisted(name, lines[each - 1], get_code_snippet(lines, each))
    )


def _lines_with_known_formats(lines: list[str]) -> Iterator[int]:
    kinds: Mapping[str, type[BasePlugin]] = get_mapping_from_secret_type_to_class()
    detectors = [
        kind() for name, kind in kinds.items() if issubclass(kind, RegexBasedDetector) and name not in _NOT_SECRETS
    ]
    for number, line in enumerate(lines, 1):
        found = (secret for detector in detectors for secret in detector.analyze_string(line))
        if _OTHER_FORMATS.search(line) or any(not _PLACEHOLDER.search(each) for each in found):
            yield number


def _named_secrets(text: str) -> Iterator[int]:
    """Yield the offsets of the values that have a secret's name and look like one."""
    for pattern in _NAMED_KEYS:
        yield from (found.start('value') for found in pattern.finditer(text) if _is_random(found['value']))
    for found in (*_NAMED_PASSWORD.finditer(text), *_LOGIN.finditer(text)):
        value = found['value']
        is_next_in_list = found['sign'] == ',' and found.re is not _LOGIN and value.replace('-', '').isalpha()
        is_name = is_next_in_list or _PLACEHOLDER.search(value) or _VARIABLE_NAME.fullmatch(value)
        if len(value) >= 6 and ' ' not in value and not is_name:
            yield found.start('value')


def _is_random(value: str) -> bool:
    """Return whether a value has a part that looks randomly generated."""
    entropy = Base64HighEntropyString().calculate_shannon_entropy
    for part in re.findall('[A-Za-z0-9]{12,}', value if '://' not in value else ''):
        changes = len(re.findall(r'\d(?=\D)|\D(?=\d)', part))
        if (changes >= 3 or entropy(part) > 4.2) and not is_sequential_string(part):
            return True
    return '://' not in value and is_potential_uuid(value)
